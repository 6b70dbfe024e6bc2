"""Repeat the paper's experiment on its five data sets, and print the published figures too."""

import argparse

from keras_pscaps.cli import options
from keras_pscaps.cli.compare import how_to_resume as how_to_resume
from keras_pscaps.cli.printing import print_table
from keras_pscaps.training.config import TrainConfig


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--data NAME] [--data-dir FOLDER] [--out OUT] [options]"
    add = parser.add_argument
    add("--out", default="paper", help="the folder; the same command goes on in it (paper)")
    add("--heads", nargs="+", help="some of cnn, fc and ps (all three)")
    add("--seeds", nargs="+", type=int, default=[0], metavar="SEED", help="such as 0 1 2 (0)")
    options.add_training(parser)


def run(args: argparse.Namespace) -> None:
    from keras_pscaps.training.classifier.paper import HEADS, PUBLISHED, reproduce

    datasets = [args.data] if args.data else list(PUBLISHED)
    given = options.given_training_options(args)
    given.setdefault("recipe", "paper")
    given["data"] = datasets[0]
    print_table(
        reproduce(TrainConfig(**given), args.out, datasets, args.heads or HEADS, args.seeds)
    )
    print("Ours are the last epoch's. The paper's are those of the best of 100 on the test split.")
    print(f"Each data set's report, tables and curves are in its folder under {args.out}.")
