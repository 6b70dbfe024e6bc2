"""A user's own Keras model as a backbone."""

from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np

from keras_pscaps.errors import InputError
from keras_pscaps.models.backbones.base import Backbone, neck
from keras_pscaps.models.parts import all_layers, rebuilt

_PROBE_SIDES = (256, 512)


def as_backbone(
    model: keras.Model,
    channels: int = 3,
    *,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    pretrained: bool = False,
) -> Backbone:
    """Makes a backbone of a model that maps images to one feature map, and measures its stride.

    The backbone shares the model's layers, so training changes their weights.

    Args:
        model: A Functional or Sequential model, nested or not, of any input size.
        channels: The images' channels.
        mean: The mean that it expects, for pixels scaled to 0..1. If it rescales raw pixels
            itself, give `[0]`, and `[1 / 255]` for `std`.
        std: Likewise.
        pretrained: Its kernels come trained, so they take smaller steps.
    """
    if (mean is None) != (std is None):
        raise InputError("Give both `mean` and `std` for a backbone, or neither.")
    try:
        flexible = rebuilt(model, (None, None, channels))
        images = (np.zeros((1, side, side, channels), "float32") for side in _PROBE_SIDES)
        (_, small, _, _), (_, large, _, _) = (flexible(image).shape for image in images)
        stride = round((_PROBE_SIDES[1] - _PROBE_SIDES[0]) / (large - small))
    except (ValueError, TypeError, AttributeError, ZeroDivisionError) as error:
        raise InputError(
            f"The backbone {model.name!r} must map images (batch, height, width, {channels}) of "
            "any size to one feature map (batch, rows, columns, features). Cut it before its "
            f"pooling and dense layers, as `include_top=False` does. Keras said: {error}"[:500]
        ) from error
    return Backbone(
        lambda pixels: neck(flexible(pixels)),
        stride,
        offset=(_PROBE_SIDES[0] - (small - 1) * stride) / 2,
        mean=mean,
        std=std,
        object_size=max(64, 4 * stride),
        pretrained_layers=[layer.name for layer in all_layers(flexible)] if pretrained else (),
    )


def read_backbone(path: Path, channels: int) -> Backbone:
    try:
        model = keras.models.load_model(path, compile=False)
    except (ValueError, TypeError, KeyError, OSError) as error:
        raise InputError(
            f"The backbone {path} could not be opened. Give a file saved by `model.save`. "
            f"Keras said: {str(error)[:200]}"
        ) from error
    return as_backbone(model, channels, pretrained=True)
