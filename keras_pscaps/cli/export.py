"""Export a model for serving, as a SavedModel, a LiteRT file or an ONNX file."""

import argparse

from keras_pscaps.cli import options

_DEFAULT_PATHS = {"litert": "model.tflite", "onnx": "model.onnx"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    add = parser.add_argument
    add("--out", help="where to write it (saved_model, model.tflite or model.onnx)")
    add("--format", help="saved_model, litert or onnx (by the ending of --out)")
    add("--overwrite", action="store_true", help="replace an earlier export")
    add = parser.add_argument_group("LiteRT and ONNX").add_argument
    add("--int8", action="store_true", help="LiteRT: compute in 8 bits, and say what that costs")
    add("--image-size", type=options.size, help="one fixed size (LiteRT: as trained; ONNX: any)")
    search = parser.add_argument_group("what a detector looks for")
    options.add_threshold(search)
    options.add_scale(search, "worked out for each photo")
    options.add_sizes(search)
    options.add_data(parser.add_argument_group("images to check and calibrate on (the run's own)"))


def run(args: argparse.Namespace) -> None:
    from keras_pscaps.models.loading import load_model
    from keras_pscaps.serving.exporting import export
    from keras_pscaps.training.export_data import export_data

    model, path = load_model(args.model), args.out or _DEFAULT_PATHS.get(args.format, "saved_model")
    given = {name: getattr(args, name) for name in ("int8", "threshold", "scale", "sizes")}
    skip_corrupt = bool(args.skip_corrupt)
    data = export_data(model, args.model, args.data, args.int8, args.data_dir, skip_corrupt)
    print(export(model, path, args.format, args.image_size, args.overwrite, data=data, **given))
