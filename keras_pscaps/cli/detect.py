"""Name, locate and count every object in photos."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_pscaps.cli import options
from keras_pscaps.cli.printing import print_json, print_table
from keras_pscaps.errors import InputError
from keras_pscaps.files import csv_text, unused_path

if TYPE_CHECKING:
    from keras_pscaps.detection.detections import Detections

_HEADER = ("file", "class", "score", "x", "y", "left", "top", "right", "bottom")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.add_image_files(parser, "worked out for each photo")
    options.add_sizes(parser)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument("--csv", action="store_true", help="print CSV")
    add("--counts", action="store_true", help="print how many of each class, not each object")
    add("--draw", metavar="FOLDER", help="also save a picture of each photo with its boxes")
    add("--format", choices=("coco", "yolo", "voc"), help="also save the boxes as a data set")
    add("--out", metavar="FOLDER", help="a new folder for --format (detections)")


def run(args: argparse.Namespace) -> None:
    from keras_pscaps.data.readers.image_files import find_files
    from keras_pscaps.detection.detector import Detector
    from keras_pscaps.detection.writers import check_new_folder, save_annotations
    from keras_pscaps.models.loading import load_model
    from keras_pscaps.reporting.boxes import save_detections_picture

    if args.out and not args.format:
        raise InputError("--out is the folder for --format. For pictures, use --draw FOLDER.")
    out = Path(args.out).expanduser() if args.out else unused_path(Path("detections"))
    check_new_folder(out)
    pictures = args.draw and Path(args.draw).expanduser()
    if pictures and pictures.exists() and not pictures.is_dir():
        raise InputError(f"{pictures} is a file. Give --draw a folder.")
    found = Detector(load_model(args.model))(
        find_files(args.images),
        threshold=args.threshold,
        scale=args.scale,
        skip_corrupt=bool(args.skip_corrupt),
        **options.given_sizes(args),
    )
    _print(found, args)
    for finds in found if pictures else ():
        path = unused_path(pictures / f"{Path(finds.file or '').stem}_detected.png")
        save_detections_picture(finds, path)
    if pictures:
        print(f"Pictures: {pictures}", file=sys.stderr)
    if args.format:
        print(f"Annotations: {save_annotations(found, out, args.format)}", file=sys.stderr)


def _print(found: list["Detections"], args: argparse.Namespace) -> None:
    if args.json:
        counted = [{"file": finds.file, "counts": finds.counts} for finds in found]
        print_json(counted if args.counts else [finds.to_json() for finds in found])
        return
    rows: list[Any] = [("file", "class", "count") if args.counts else _HEADER]
    for finds in found:
        own = finds.counts.items() if args.counts else _object_rows(finds, 2 if args.csv else 0)
        none = ["" if args.csv else "(none)", *([0] if args.counts else [""] * 7)]
        rows += [(finds.file, *row) for row in own or [none]]
    if args.csv:
        print(csv_text(rows), end="")
    else:
        print_table(rows)


def _object_rows(finds: "Detections", digits: int) -> list[list[str]]:
    return [
        [name, f"{score:.3f}", *(f"{value:.{digits}f}" for value in (*point, *box))]
        for name, score, point, box in zip(
            finds.names, finds.scores, finds.points, finds.boxes, strict=True
        )
    ]
