"""Draw each image's heatmap, and where each class found lies."""

import argparse

from keras_pscaps.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_image_files(parser)
    parser.add_argument("--out", default="explained", help="the pictures' folder (explained)")
    parser.add_argument(
        "--dimensions",
        action="store_true",
        help="also draw what each capsule dimension does, for a model with a decoder",
    )


def run(args: argparse.Namespace) -> None:
    from keras_pscaps.models.loading import load_model
    from keras_pscaps.prediction import explain_files

    written = explain_files(
        load_model(args.model),
        args.images,
        args.out,
        threshold=args.threshold,
        scale=args.scale,
        dimensions=args.dimensions,
        skip_corrupt=bool(args.skip_corrupt),
    )
    for path in written:
        print(path)
