"""Say what becomes of every file of a data set, and draw a sheet of its boxes or classes."""

import argparse
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

from keras_pscaps.cli import options
from keras_pscaps.cli.printing import print_table, printable
from keras_pscaps.errors import InputError
from keras_pscaps.files import unused_path
from keras_pscaps.owned import check_picture_free
from keras_pscaps.presets import TASKS

NEEDS_FRAMEWORK = False

_THUMBNAIL_SIDE = 96


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --data DATA [options]"
    options.add_data(parser)
    add = parser.add_argument
    add("--task", choices=TASKS, default="detect", help="classify passes over any boxes (detect)")
    add("--out", metavar="PNG", help="where the sheet goes (check.png, never replacing a file)")
    add("--all", action="store_true", help="name every file, not only the first few of each kind")


def run(args: argparse.Namespace) -> None:
    from keras_pscaps.data.account import WARNING_PATTERN
    from keras_pscaps.data.load import is_name, load_dataset
    from keras_pscaps.data.provenance import without_leaks
    from keras_pscaps.reporting.data_sheet import save_data_sheet

    if not args.data:
        raise InputError("Give the data to check with --data.")
    sheet = Path(args.out).expanduser() if args.out else unused_path(Path("check.png"))
    if sheet.suffix.lower() != ".png":
        raise InputError(f"--out must end in .png. Received: {args.out}")
    check_picture_free(sheet)
    has_one_size = is_name(args.data) or args.data.lower().endswith(".npz")
    with warnings.catch_warnings():
        # The account is printed whole below.
        warnings.filterwarnings("ignore", WARNING_PATTERN)
        data = load_dataset(
            args.data,
            data_dir=args.data_dir,
            test_split=0,
            image_size=None if has_one_size else _THUMBNAIL_SIDE,
            skip_corrupt=bool(args.skip_corrupt),
            task=args.task,
        )
    print_table(_counts(data))
    if data.account:
        print("", *map(printable, data.account.lines(args.all)), sep="\n")
    save_data_sheet(data, sheet)
    print(f"\nSheet: {sheet}", flush=True)
    without_leaks(data)


def _counts(data: Any) -> list[list[object]]:
    """A column for each split, with its photos and then the objects of each class."""
    columns = []
    for name, split in data.splits.items():
        labels = [n for p in split for n in p.labels] if isinstance(split, list) else split.labels
        counts = Counter(labels)
        columns.append([name, len(split), *(counts[n] for n in range(data.num_classes))])
    return list(map(list, zip(["", "(photos)", *data.class_names], *columns, strict=True)))
