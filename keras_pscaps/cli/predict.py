"""Name the classes present in image files or folders."""

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from keras_pscaps.cli import options
from keras_pscaps.cli.printing import print_json, print_table
from keras_pscaps.files import csv_text

if TYPE_CHECKING:
    from keras_pscaps.prediction import Prediction


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_image_files(parser)
    parser.add_argument("--locate", action="store_true", help="give each class a point and a box")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON, with every class's score")
    form.add_argument("--csv", action="store_true", help="print CSV, a row for each class found")


def run(args: argparse.Namespace) -> None:
    from keras_pscaps.models.loading import load_model
    from keras_pscaps.prediction import predict_files

    predictions = predict_files(
        load_model(args.model),
        args.images,
        threshold=args.threshold,
        scale=args.scale,
        locate=args.locate,
        skip_corrupt=bool(args.skip_corrupt),
    )
    if args.json:
        print_json([asdict(prediction) for prediction in predictions])
        return
    header = ["file", "class", "score"]
    header += ["x", "y", "left", "top", "right", "bottom"] if args.locate else []
    rows = [row for prediction in predictions for row in _rows(prediction, args.csv)]
    rows = [header, *(row + [""] * (len(header) - len(row)) for row in rows)]
    if args.csv:
        print(csv_text(rows), end="")
    else:
        print_table(rows)


def _rows(prediction: "Prediction", for_csv: bool) -> list[list[Any]]:
    if not prediction.classes:
        best = max(prediction.scores, key=prediction.scores.__getitem__)
        note = f"(none; nearest is {best} at {prediction.scores[best]:.3f})"
        return [[prediction.file, "" if for_csv else note]]
    return [
        [prediction.file, d.name, f"{d.score:.3f}", *(d.point or ()), *(d.box or ())]
        for d in prediction.classes
    ]
