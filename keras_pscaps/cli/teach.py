"""Teach a detector a new class, more examples or its mistakes, and write a new run."""

import argparse

from keras_pscaps.cli import options, train
from keras_pscaps.cli.printing import print_detection_scores
from keras_pscaps.cli.startup import leave_a_core_for_scenes
from keras_pscaps.training.run_folder import RunFolder

how_to_resume = train.how_to_resume


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, metavar="RUN", help="the run to start from, which stays as it is")
    add("--data", help="a folder for each class, new or known, and _not for things to ignore")
    add("--out", required=True, help="the new run folder")
    add("--forget", action="extend", nargs="+", metavar="CLASS", help="remove these classes")
    options.add_places(add)
    add("--steps", type=int, help="training steps (120 to 180, by how alike the classes are)")
    add("--seed", type=int, help="fixes the scenes (0)")
    options.add_skip_corrupt(parser)
    parser.set_defaults(resume=None)


def run(args: argparse.Namespace) -> None:
    from keras_pscaps.training.detector.teaching import teach

    leave_a_core_for_scenes()
    given, folder = options.given_training_options(args), RunFolder(args.out)
    print_detection_scores(teach(args.model, given.pop("data", None), args.out, **given))
    print(f"Model: {folder.model}\nReport: {folder.report}")
