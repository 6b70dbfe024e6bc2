"""Options that several commands share."""

import argparse
import re
from dataclasses import fields
from typing import Any

from keras_pscaps.presets import PRESETS
from keras_pscaps.training.config import STRATEGIES, TrainConfig

_TRAINING_GROUPS = ("data", "network", "training", "hardware")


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
        help="a .keras file, a run folder, a pretrained classifier (mnist, fashion_mnist, cifar10) "
        "or a pretrained detector (digits, mnist_any_angle)",
    )


def add_data(parser: Any, rarer: Any = None) -> None:
    """`rarer` is the group for the options that a first run does not need."""
    parser.add_argument(
        "--data",
        help="image folders, photos with COCO, VOC or YOLO boxes, a CSV, an .npz, a publisher's "
        f"files, a TFDS name, or one of: {', '.join(PRESETS)}",
    )
    (rarer or parser).add_argument("--data-dir", help="where a named data set's files are")
    add_skip_corrupt(rarer or parser)


def add_skip_corrupt(parser: Any) -> None:
    parser.add_argument(
        "--skip-corrupt", action="store_true", default=None, help="leave out unreadable images"
    )


def add_threshold(parser: Any) -> None:
    parser.add_argument(
        "--threshold", type=float, help="the score from which a class is present (the model's own)"
    )


def add_image_files(parser: argparse.ArgumentParser, scale: str = "as in training") -> Any:
    """Returns the group of the options that change what is found."""
    parser.add_argument("images", nargs="+", metavar="IMAGE", help="image files or folders")
    add_model(parser)
    search = parser.add_argument_group("what to look for")
    add_threshold(search)
    add_scale(search, scale)
    add_skip_corrupt(search)
    return search


def add_scale(parser: Any, default: str) -> None:
    parser.add_argument(
        "--scale", type=float, help=f"a factor on the image's size; 1 keeps every pixel ({default})"
    )


def add_sizes(parser: Any) -> None:
    parser.add_argument(
        "--sizes",
        type=float,
        nargs=2,
        metavar=("LEAST", "MOST"),
        help="the objects' sizes to search, as factors on the trained size; 1 1 is fastest",
    )


def add_places(add: Any) -> None:
    """What `train` and `teach` take beside the objects."""
    add("--backgrounds", metavar="PATH", help="photos or clips with no object in them")
    add("--unlabelled", metavar="PATH", help="photos or clips of the place, with no labels")
    add("--scenes", metavar="PATH", help="photos with boxes, to set the threshold and score on")
    add("--cutout-weights", help="for finding objects: download, none or a folder (download)")


def add_layout(parser: Any) -> None:
    parser.add_argument(
        "--layout",
        default="row",
        choices=("row", "grid", "scatter", "clutter"),
        help="how objects are arranged in a scene (row)",
    )


def add_capsule_tests(parser: Any) -> None:
    add = parser.add_argument
    add("--maps", action="store_true", help="also score the class maps on pairs")
    add("--robustness", action="store_true", help="also score unseen poses and shuffled parts")
    add("--overlap", action="store_true", help="also score two overlapping objects")
    add("--affine", action="store_true", help="also score images under random affine changes")
    add("--attack", action="store_true", help="also score FGSM and its iterated form")


def add_training(parser: argparse.ArgumentParser) -> dict[str, Any]:
    """Returns the groups. Every option defaults to None, so those given can be told apart."""
    switch = argparse.BooleanOptionalAction
    groups = {title: parser.add_argument_group(title) for title in _TRAINING_GROUPS}
    add_data(parser, groups["data"])
    add = groups["data"].add_argument
    add("--image-size", type=size, help="scale to cover this size, then crop the centre")
    add("--channels", type=int, help="1 or 3 (1 if every image is grey)")
    add("--validation-split", type=float, help="share held out (0.05; detect 0.1; paper 0)")
    add("--viewpoints", type=float, help="train within so many degrees of 0, test on other views")
    add = groups["network"].add_argument
    add(
        "--backbone",
        help="paper, mobilenet, mobilenet_twin, resnet18, resnet50 or a .keras file (by the task)",
    )
    add("--backbone-weights", help="imagenet, random or a .safetensors file (imagenet)")
    add("--depth", type=int, help="blocks in each stage of the paper's backbone (3)")
    add("--iterations", type=int, help="routing iterations (3)")
    add("--similarity", help="dot or cosine, for k-means routing (dot)")
    add("--decoder", action="store_true", default=None, help="add a reconstruction loss")
    add = groups["training"].add_argument
    add("--epochs", type=int, help="passes over the data (10; paper 100)")
    add("--batch-size", type=int, help="images a step, over all devices (64 or fewer; detect 4-8)")
    add("--recipe", help="tuned or paper (tuned)")
    add("--learning-rate", "--lr", type=float, help="the schedule's peak (the recipe's)")
    add("--flip", action=switch, help="mirror images at random (decided from the images)")
    add("--canvas", type=float, help="train on a canvas this many times the image's side")
    add("--cutout", type=float, help="erase a square of this share of the side")
    add = groups["hardware"].add_argument
    add("--xla", action=switch, help="compile with XLA (yes on a GPU, no on a CPU)")
    add("--precision", help="float32, mixed_bfloat16 or mixed_float16 (float32)")
    add("--strategy", choices=STRATEGIES, help="how to use several cores or devices (single)")
    return groups


def given_training_options(args: argparse.Namespace) -> dict[str, Any]:
    values = {field.name: getattr(args, field.name, None) for field in fields(TrainConfig)}
    return {name: value for name, value in values.items() if value is not None}


def load_data_for(model: Any, args: argparse.Namespace, **splits: float) -> Any:
    from keras_pscaps.training.scored_data import data_for

    return data_for(model, args.model, args.data, args.data_dir, bool(args.skip_corrupt), **splits)
