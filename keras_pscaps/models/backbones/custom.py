"""A user's own Keras model as a backbone."""

from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np

from keras_pscaps.errors import InputError
from keras_pscaps.models.backbones.base import Backbone, neck
from keras_pscaps.models.parts import all_layers, rebuilt
from keras_pscaps.models.tracing import trace

_PROBE_SIDES = (256, 512)
_GREYS = (64, 192)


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
        mean: The mean that it expects, for pixels scaled to 0..1. Leave it out for a model that
            rescales its own pixels, as most of `keras.applications` do.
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
    if mean is None:
        mean, std = _own_scaling(flexible, channels)
    return Backbone(
        lambda pixels: neck(flexible(pixels)),
        stride,
        offset=(_PROBE_SIDES[0] - (small - 1) * stride) / 2,
        mean=mean,
        std=std,
        object_size=max(64, 4 * stride),
        pretrained_layers=[layer.name for layer in all_layers(flexible)] if pretrained else (),
    )


def _own_scaling(model: keras.Model, channels: int) -> tuple[list[float] | None, ...]:
    """The mean and the deviation that leave pixels as the model's own first steps expect them.

    Two greys are followed to its first kernel, so it does not matter how those steps are written.
    """
    shape = (len(_GREYS), _PROBE_SIDES[0], _PROBE_SIDES[0], channels)
    greys = np.broadcast_to(np.reshape(_GREYS, (-1, 1, 1, 1)), shape).astype("float32")
    steps = trace(model, greys)[1]
    first = next(
        (s for s in steps if any(w.name.endswith("kernel") for w in s.layer.weights)), None
    )
    if first is None or not keras.ops.is_tensor(first.inputs):
        return None, None
    dark, light = np.median(keras.ops.convert_to_numpy(first.inputs).reshape(2, -1), axis=1)
    gain = abs(light - dark) / np.ptp(_GREYS)
    if gain > 1.5:
        return [0.0], [1.0]  # it stretches pixels from 0 to 1
    if gain < 0.1 or abs(dark - _GREYS[0]) > 32:
        return [0.0], [1 / 255]  # it shrinks or centres pixels from 0 to 255
    return None, None


def read_backbone(path: Path, channels: int) -> Backbone:
    try:
        model = keras.models.load_model(path, compile=False)
    except (ValueError, TypeError, KeyError, OSError) as error:
        raise InputError(
            f"The backbone {path} could not be opened. Give a file saved by `model.save`. "
            f"Keras said: {str(error)[:200]}"
        ) from error
    return as_backbone(model, channels, pretrained=True)
