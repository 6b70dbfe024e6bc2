"""Train a classifier and a detector on the embedded digits, and show what each can do."""

import argparse
from collections import Counter
from pathlib import Path

from keras_pscaps.cli.printing import print_accuracies, print_table
from keras_pscaps.files import unused_path
from keras_pscaps.training.config import TrainConfig
from keras_pscaps.training.run_folder import RunFolder

_CONFIG = TrainConfig("mnist_sample", epochs=4, validation_split=0)
_DETECTOR_CONFIG = TrainConfig(
    "mnist_sample", task="detect", backbone="paper", depth=2, channels=1, epochs=2, steps=300
)
_PAGE_SPACING = 1.2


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
    detector = RunFolder(folder.path / "detector")
    train(_DETECTOR_CONFIG, detector.path, overwrite=args.overwrite)
    _read_a_page(detector)


def _read_a_page(folder: RunFolder) -> None:
    """The page holds test digits, closer together than the detector's training photos had them."""
    from keras_pscaps.data.load import load_dataset
    from keras_pscaps.detection.detector import detect
    from keras_pscaps.labelling.cut_outs import sheets
    from keras_pscaps.models.loading import load_model
    from keras_pscaps.reporting.boxes import save_detections_picture

    page, _, labels = next(sheets(load_dataset("mnist_sample").split("test"), _PAGE_SPACING))
    found = detect(load_model(folder.model), page)[0]
    picture = unused_path(folder.path / "page.png")
    save_detections_picture(found, picture)
    names = found.class_names
    written = Counter(names[label] for label in labels)
    rows = (("On the page", written), ("Found", found.counts))
    print_table([("Digit", *names), *((what, *(n[name] for name in names)) for what, n in rows)])
    print(f"Detector: {folder.model}\nPage: {picture}")
