"""Train several heads or settings under one budget, and report them side by side."""

import argparse
from contextlib import suppress
from pathlib import Path
from typing import Any

from keras_pscaps.cli import options
from keras_pscaps.cli.printing import print_table
from keras_pscaps.errors import InputError
from keras_pscaps.training.config import TrainConfig

_SWITCHES = {"yes": True, "true": True, "on": True, "no": False, "false": False, "off": False}


def _setting(text: str) -> tuple[str, list[Any]]:
    name, _, values = text.partition("=")
    if not values.strip(", "):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUES, as in depth=1,2, not {text!r}")
    parts = (part.strip() for part in values.split(","))
    return name.strip(" -").lower(), [_value(part) for part in parts if part]


def _value(text: str) -> Any:
    for kind in (int, float, options.size):
        with suppress(ValueError, argparse.ArgumentTypeError):
            return kind(text)
    return _SWITCHES.get(text.lower(), text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --data DATA [--heads HEAD ...] [--out OUT] [options]"
    add = parser.add_argument
    add("--out", default="comparison", help="the folder; the same command goes on in it")
    add(
        "--heads",
        nargs="+",
        default=["cnn", "fc", "ps"],
        help="such as gmp ps ps:uniform (cnn fc ps)",
    )
    add("--seeds", nargs="+", type=int, default=[0], metavar="SEED", help="such as 0 1 2 (0)")
    add(
        "--vary",
        nargs="+",
        action="extend",
        type=_setting,
        default=[],
        metavar="NAME=VALUES",
        help="train with each value of a setting, such as iterations=1,2,3",
    )
    tests = parser.add_argument_group("further tests")
    add = tests.add_argument
    add("--routings", nargs="+", default=[], help="train each capsule head with each of these")
    add("--objects", nargs="+", type=int, default=[], metavar="K", help="also score rows of K")
    options.add_capsule_tests(tests)
    options.add_training(parser)


def run(args: argparse.Namespace) -> None:
    from keras_pscaps.reporting.tables import difference_rows, table_rows
    from keras_pscaps.training.classifier.comparison import compare

    if args.data is None:
        raise InputError("Give --data, such as a folder of images or fashion_mnist.")
    vary: dict[str, list[Any]] = {}
    for name, values in args.vary:
        vary.setdefault(name, []).extend(values)
    results = compare(
        TrainConfig(**options.given_training_options(args)),
        args.out,
        args.heads,
        routings=args.routings,
        seeds=args.seeds,
        objects=args.objects,
        maps=args.maps,
        robustness=args.robustness,
        overlap=args.overlap,
        affine=args.affine,
        attack=args.attack,
        vary=vary,
    )
    print_table(table_rows(results))
    if results["differences"] and len(set(args.seeds)) > 1:
        print()
        print_table(difference_rows(results))
    print(f"Report: {Path(args.out) / 'report.html'}")


def how_to_resume(_: argparse.Namespace) -> str:
    return "Run the same command again to resume from the last whole epoch."
