"""Train a model, and write a run folder with a report."""

import argparse
import shlex
from dataclasses import replace

from keras_pscaps.cli import options
from keras_pscaps.cli.printing import print_accuracies, print_detection_scores
from keras_pscaps.cli.startup import leave_a_core_for_scenes
from keras_pscaps.errors import InputError
from keras_pscaps.presets import TASKS
from keras_pscaps.training.config import DETECTOR_SIZES, TrainConfig
from keras_pscaps.training.run_folder import RunFolder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --data DATA [--task detect] [--out OUT] [options]"
    add = parser.add_argument
    add("--out", default="run", help="the run folder (run)")
    add("--task", choices=TASKS, help="name whole images, or find every object (classify)")
    add = parser.add_argument_group("stopped and finished runs").add_argument
    add("--resume", nargs="?", const=True, metavar="RUN", help="go on with RUN, or with --out")
    add("--from", dest="from_model", metavar="MODEL", help="fine-tune this model")
    add("--overwrite", action="store_true", help="replace a run in the folder")
    add, switch = (
        parser.add_argument_group("detectors").add_argument,
        argparse.BooleanOptionalAction,
    )
    add("--size", choices=DETECTOR_SIZES, help="small trains and runs faster (standard)")
    options.add_places(add)
    add("--any-angle", action=switch, help="learn upright objects, and find them turned (no)")
    add("--turn", action=switch, help="turn objects at random (decided from the objects)")
    add("--steps", type=int, help="steps in an epoch (worked out from the data)")
    groups = options.add_training(parser)
    add = groups["network"].add_argument
    add(
        "--head",
        help="ps, fc, cnn, gap, gmp, sabour, efficient, em, votes, ps_window or conv_window",
    )
    add("--routing", help="kmeans, dynamic, uniform or attention (kmeans; detect: uniform)")
    add = groups["training"].add_argument
    add("--seed", type=int, help="fixes the weights and the order (0)")
    add("--shortcuts", action=switch, help="halve the work of a long run on a CPU (yes; paper no)")


def _folder(args: argparse.Namespace) -> RunFolder:
    return RunFolder(args.resume if isinstance(args.resume, str) else args.out)


def run(args: argparse.Namespace) -> None:
    from keras_pscaps.training.run import train

    folder, given = _folder(args), options.given_training_options(args)
    if args.resume and (folder.config.exists() or "data" not in given):
        stored = folder.read_config()
        if given.get("recipe") == stored.full_recipe().name:
            del given["recipe"]
        config = replace(stored, **given)
    elif "data" in given:
        config = TrainConfig(**given)
    else:
        raise InputError("Give --data, such as a folder of images or mnist_sample.")
    if config.task == "detect":
        leave_a_core_for_scenes()
    metrics = train(config, folder.path, resume=bool(args.resume), overwrite=args.overwrite)
    if metrics:
        (print_detection_scores if config.task == "detect" else print_accuracies)(metrics)
        print(f"Model: {folder.model}\nReport: {folder.report}")


def how_to_resume(args: argparse.Namespace) -> str:
    folder = _folder(args)
    if not folder.config.exists():
        return "Training had not begun; run the same command again."
    path = shlex.quote(str(folder.path))
    return f"To go on from the last whole epoch: keras-pscaps train --resume {path}"
