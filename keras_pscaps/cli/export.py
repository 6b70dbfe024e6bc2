"""Export a model for serving, as a SavedModel or a LiteRT file."""

import argparse

from keras_pscaps.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.add_model(parser)
    add("--out", help="where to write it (saved_model, or model.tflite)")
    add("--format", default="saved_model", help="saved_model or litert (saved_model)")
    add("--image-size", type=options.size, help="LiteRT's one size (the training size)")
    add("--overwrite", action="store_true", help="replace an earlier export")


def run(args: argparse.Namespace) -> None:
    from keras_pscaps.models.loading import load_model
    from keras_pscaps.serving.exporting import export

    path = args.out or ("model.tflite" if args.format == "litert" else "saved_model")
    print(export(load_model(args.model), path, args.format, args.image_size, args.overwrite))
