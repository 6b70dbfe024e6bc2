"""Choose the score from which a class counts as present, on held-out training images."""

import argparse

from keras_pscaps.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.add_model(parser)
    options.add_data(parser)
    add("--validation-split", type=float, default=0.05, help="as it was in training (0.05)")
    add("--max-objects", type=int, default=5, help="scenes have from 1 to this many objects (5)")
    options.add_layout(parser)
    add("--out", help="save the model with that threshold, as a new .keras file")


def run(args: argparse.Namespace) -> None:
    from pathlib import Path

    from keras_pscaps.errors import InputError
    from keras_pscaps.evaluation.classification import calibrate_threshold
    from keras_pscaps.models.info import set_threshold
    from keras_pscaps.models.loading import load_model, save_model

    if args.out and Path(args.out).exists():
        raise InputError(f"{args.out} exists. Choose a new name with --out.")
    if not 0 <= args.validation_split < 1:
        raise InputError(
            f"--validation-split is a share from 0 to under 1. Received: {args.validation_split}"
        )
    model = load_model(args.model)
    data = options.load_data_for(model, args, validation_split=args.validation_split)
    threshold = calibrate_threshold(model, data, args.max_objects, layout=args.layout)
    print(f"Threshold: {threshold:.2f}")
    if args.out:
        set_threshold(model, threshold)
        save_model(model, args.out)
        print(f"Model: {args.out}")
