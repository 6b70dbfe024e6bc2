"""Train on the embedded MNIST sample, score it, draw heatmaps and export it."""

import argparse
from pathlib import Path

from keras_pscaps.cli.printing import print_accuracies
from keras_pscaps.files import unused_path
from keras_pscaps.training.config import TrainConfig
from keras_pscaps.training.run_folder import RunFolder

_CONFIG = TrainConfig("mnist_sample", epochs=4, validation_split=0)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", help="the run folder (demo_run, then demo_run_2, and so on)")
    parser.add_argument("--overwrite", action="store_true", help="replace a run in the folder")


def run(args: argparse.Namespace) -> None:
    from keras_pscaps.models.loading import load_model
    from keras_pscaps.serving.exporting import export
    from keras_pscaps.training.run import train

    default = Path("demo_run")
    folder = RunFolder(args.out or (default if args.overwrite else unused_path(default)))
    print_accuracies(train(_CONFIG, folder.path, overwrite=args.overwrite))
    saved_model = export(load_model(folder.model), folder.path / "saved_model")
    print(f"Model: {folder.model}\nHeatmaps: {folder.heatmaps}\nReport: {folder.report}")
    print(f"SavedModel: {saved_model}")
