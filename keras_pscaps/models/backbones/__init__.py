"""The networks that turn pixels into a feature map."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeAlias

import keras

from keras_pscaps.errors import InputError, check_count
from keras_pscaps.files import PathLike
from keras_pscaps.models.backbones.base import Backbone
from keras_pscaps.models.backbones.custom import as_backbone, read_backbone
from keras_pscaps.models.backbones.mobilenet import mobilenet_backbone
from keras_pscaps.models.backbones.paper import count_stages, paper_backbone
from keras_pscaps.models.backbones.resnet import resnet_backbone

BackboneChoice: TypeAlias = PathLike | Backbone | keras.Model
# Each takes the number of channels and the choice of weights.
PRETRAINED: dict[str, Callable[[int, PathLike], Backbone]] = {
    "mobilenet": partial(mobilenet_backbone, has_twin=False),
    "mobilenet_twin": partial(mobilenet_backbone, has_twin=True),
    "resnet18": partial(resnet_backbone, "resnet18"),
    "resnet50": partial(resnet_backbone, "resnet50"),
}


def get_backbone(
    choice: BackboneChoice,
    input_shape: tuple[int, int, int],
    weights: PathLike = "imagenet",
    depth: int | None = None,
    for_windows: bool = False,
) -> Backbone:
    if depth is not None:
        check_count("depth", depth)
        if getattr(choice, "name", choice) != "paper":
            raise InputError("`depth` (--depth) is for the paper's backbone. Leave it out.")
    if isinstance(choice, str) and choice in PRETRAINED:
        return PRETRAINED[choice](input_shape[2], weights)
    if weights not in ("imagenet", "random"):
        raise InputError(
            f"--backbone-weights (`backbone_weights`) is for {', '.join(PRETRAINED)}. Leave it "
            "out, or choose one of those with --backbone."
        )
    if choice == "paper":
        # A window's object has one size, however large the image around it is.
        return paper_backbone(3 if for_windows else count_stages(*input_shape[:2]), depth)
    if isinstance(choice, Backbone):
        return choice
    if isinstance(choice, keras.Model):
        return as_backbone(choice, input_shape[2])
    if isinstance(choice, str | os.PathLike) and Path(choice).suffix == ".keras":
        return read_backbone(Path(choice).expanduser(), input_shape[2])
    raise InputError(
        f"Unknown backbone {choice!r}. Choose from: paper, {', '.join(PRETRAINED)}; or give a "
        "Keras model or a .keras file."
    )
