"""Options that several commands share."""

import argparse
import re
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from keras_pscaps.errors import InputError
from keras_pscaps.presets import PRESETS
from keras_pscaps.training.config import STRATEGIES, TrainConfig
from keras_pscaps.training.run_folder import RunFolder

if TYPE_CHECKING:
    from keras_pscaps.data.image_data import ImageData


def size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([1-9]\d*)(?:[x×,]([1-9]\d*))?", text.lower())
    if not match:
        raise argparse.ArgumentTypeError(
            f"expected 64 or HEIGHTxWIDTH, such as 28x56, not {text!r}"
        )
    return int(match[1]), int(match[2] or match[1])


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        required=True,
        help="a .keras file, a run folder, or a pretrained model: mnist, fashion_mnist, cifar10",
    )


def add_data(parser: Any) -> None:
    parser.add_argument(
        "--data",
        help=f"image folders, a CSV, an .npz, a publisher's files, a TFDS name, or one of: "
        f"{', '.join(PRESETS)}",
    )
    parser.add_argument("--data-dir", help="where a named data set's files are")
    add_skip_corrupt(parser)


def add_skip_corrupt(parser: Any) -> None:
    parser.add_argument(
        "--skip-corrupt", action="store_true", default=None, help="leave out unreadable images"
    )


def add_threshold(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threshold", type=float, help="the score from which a class is present (the model's own)"
    )


def add_image_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", nargs="+", metavar="IMAGE", help="image files or folders")
    add_model(parser)
    add_threshold(parser)
    parser.add_argument(
        "--scale",
        type=float,
        help="a factor on the image's size; 1 keeps every pixel (shorter side to training size)",
    )
    add_skip_corrupt(parser)


def add_layout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--layout",
        default="row",
        choices=("row", "grid", "scatter", "clutter"),
        help="how objects are arranged in a scene (row)",
    )


def add_training(parser: argparse.ArgumentParser) -> None:
    """Every option defaults to None, so that those which were given can be told apart."""
    switch = argparse.BooleanOptionalAction
    add = parser.add_argument
    add_data(parser)
    add("--image-size", type=size, help="scale to cover this size, then crop the centre")
    add("--channels", type=int, help="1 or 3 (1 if every image is grey)")
    add("--validation-split", type=float, help="share held out of training (0.05; paper 0)")
    add("--iterations", type=int, help="routing iterations (3)")
    add("--similarity", help="dot or cosine, for k-means routing (dot)")
    add("--decoder", action="store_true", default=None, help="add a reconstruction loss")
    add("--recipe", help="tuned or paper (tuned)")
    add("--epochs", type=int, help="passes over the data (10; paper 100)")
    add("--batch-size", type=int, help="images a step, over all devices (64)")
    add("--learning-rate", "--lr", type=float, help="the schedule's peak (the recipe's)")
    add("--flip", action=switch, help="mirror images at random (only where the paper does)")
    add("--canvas", type=float, help="train on a canvas this many times the image's side")
    add("--cutout", type=float, help="erase a square of this share of the side")
    add("--xla", action=switch, help="compile with XLA (on a GPU only)")
    add("--precision", help="float32, mixed_bfloat16 or mixed_float16 (float32)")
    add("--strategy", choices=STRATEGIES, help="how to use several cores or devices (single)")


def given_training_options(args: argparse.Namespace) -> dict[str, Any]:
    values = {field.name: getattr(args, field.name, None) for field in fields(TrainConfig)}
    return {name: value for name, value in values.items() if value is not None}


def load_data_for(model: Any, args: argparse.Namespace, **options: Any) -> "ImageData":
    """The data at the model's size. It defaults to what the model's run, or preset, used."""
    from keras_pscaps.data.load import load_dataset
    from keras_pscaps.models.info import model_info

    info, folder = model_info(model), RunFolder(args.model)
    if folder.path == RunFolder(folder.path.parent).model:
        folder = RunFolder(folder.path.parent)
    source, data_dir, skip = args.data, args.data_dir, args.skip_corrupt
    if source is None and folder.model.exists() and folder.config.exists():
        config = folder.read_config()
        source, data_dir, skip = config.data, data_dir or config.data_dir, config.skip_corrupt
        options["validation_split"] = config.validation_split
    source = source or info["dataset"]
    if source is None:
        raise InputError("This model does not name its data. Give --data.")
    height, width, channels = info["input_shape"]
    return load_dataset(
        source,
        data_dir=data_dir,
        image_size=(height, width),
        channels=channels if channels in (1, 3) else None,
        skip_corrupt=bool(skip),
        **options,
    )
