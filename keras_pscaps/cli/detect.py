"""Name, locate and count every object in photos, videos or a live stream."""

import argparse
import json
import signal
import sys
import textwrap
import time
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any

from keras_pscaps.cli import options
from keras_pscaps.cli.printing import print_table
from keras_pscaps.data.clips.sources import MOST_EVERY
from keras_pscaps.errors import InputError, check_count
from keras_pscaps.files import csv_text

if TYPE_CHECKING:
    from keras_pscaps.detection.detections import Detections

_HEADER = ("class", "score", "x", "y", "left", "top", "right", "bottom")
_ROWS_IN_A_TABLE = 1000
_SECONDS_BETWEEN_TABLES = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "images",
        nargs="+",
        metavar="SOURCE",
        help="photos, videos, folders of them, a camera's number or a stream's address",
    )
    add_search(parser)
    output = parser.add_argument_group("output")
    form, add = output.add_mutually_exclusive_group(), output.add_argument
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument("--csv", action="store_true", help="print CSV")
    add("--counts", action="store_true", help="print how many of each class, not each object")
    add("--draw", metavar="FOLDER", help="also save each photo or video with its boxes")
    add("--crops", metavar="FOLDER", help="also save each object, in a folder named for its class")
    add("--format", choices=("coco", "yolo", "voc"), help="also save the boxes as a data set")
    add("--out", metavar="FOLDER", help="a new folder for --format (detections)")


def add_search(parser: argparse.ArgumentParser) -> None:
    """The options that `track` shares."""
    options.add_model(parser)
    search = parser.add_argument_group("what to look for")
    options.add_threshold(search)
    options.add_scale(search, "worked out for each photo")
    options.add_sizes(search)
    options.add_skip_corrupt(search)
    search.add_argument(
        "--every", type=int, default=1, metavar="N", help="search one frame of a video in N (1)"
    )


def run(args: argparse.Namespace) -> None:
    from keras_pscaps.cli.detect_files import SavedFiles
    from keras_pscaps.cli.detect_inputs import InputSearch, find_inputs
    from keras_pscaps.data.clips.reading import Clip
    from keras_pscaps.data.clips.sources import is_clip
    from keras_pscaps.detection.detector import Detector
    from keras_pscaps.interrupts import on_stop_signals, uninterrupted

    check_count("every", args.every, maximum=MOST_EVERY)
    inputs = find_inputs(args.images)
    # A video that merely lies among photos needs no extra until its turn comes.
    for name in filter(is_clip, inputs if all(map(is_clip, inputs)) else args.images):
        Clip(name)
    files = SavedFiles(args, inputs)
    search = InputSearch(Detector(args.model), inputs, args)
    output = _Output(args, search.place_columns, has_angles=bool(search.detector.info["turns"]))
    with on_stop_signals(signal.default_int_handler), ExitStack() as stack:
        results = stack.enter_context(closing(search.results()))
        stack.enter_context(files)
        stack.callback(output.close)
        try:
            for finds in results:
                with uninterrupted():
                    output.add(finds)
                    files.add(finds)
        finally:
            with uninterrupted():
                stack.close()
    failures = search.failures + files.failures
    if failures and not args.skip_corrupt:
        raise InputError(
            f"{failures} of {len(inputs)} file(s) could not be read whole, and are named "
            "above. Replace them, or accept that with --skip-corrupt."
        )


class _Output:
    """Prints results as they come, so that memory stays flat however many photos there are."""

    def __init__(self, args: argparse.Namespace, places: list[str], has_angles: bool) -> None:
        self._args, self._places, self._started = args, places, False
        self._columns = ("class", "count") if args.counts else _HEADER + ("angle",) * has_angles
        self._header = (*places, *self._columns)
        self._table: list[Any] = []
        self._printed_at = time.monotonic()

    def add(self, finds: "Detections") -> None:
        args = self._args
        if args.json:
            value = {**finds.place, "counts": finds.counts} if args.counts else finds.to_json()
            text = json.dumps(value, indent=2 if finds.time is None else None)
            start = "," if self._started else "["
            print(start, textwrap.indent(text, "  "), sep="\n", end="", flush=True)
        elif args.csv:
            header = [] if self._started else [self._header]
            print(csv_text([*header, *self._rows(finds)]), end="", flush=True)
        else:
            self._table += self._rows(finds)
            is_due = time.monotonic() > self._printed_at + _SECONDS_BETWEEN_TABLES
            if len(self._table) >= _ROWS_IN_A_TABLE or (is_due and finds.time is not None):
                self._print_table()
        self._started = True

    def close(self) -> None:
        if self._args.json:
            print("\n]" if self._started else "[]")
        elif self._args.csv and not self._started:
            print(csv_text([self._header]), end="")
        elif self._table:
            self._print_table()

    def _print_table(self) -> None:
        from tqdm import tqdm

        with tqdm.external_write_mode():
            print_table([self._header, *self._table])
            sys.stdout.flush()
        self._table, self._printed_at = [], time.monotonic()

    def _rows(self, finds: "Detections") -> list[Any]:
        args = self._args
        own = finds.counts.items() if args.counts else object_rows(finds, 2 if args.csv else 0)
        none = [
            "" if args.csv else "(none)",
            *([0] if args.counts else [""] * (len(self._columns) - 1)),
        ]
        place = [finds.place.get(column, "") for column in self._places]
        return [(*place, *row) for row in own or [none]]


def object_rows(finds: "Detections", digits: int) -> list[list[str]]:
    angles = [] if finds.angles is None else [finds.angles]
    return [
        [name, f"{score:.3f}", *(f"{value:.{digits}f}" for value in (*point, *box, *angle))]
        for name, score, point, box, *angle in zip(
            finds.names, finds.scores, finds.points, finds.boxes, *angles, strict=True
        )
    ]
