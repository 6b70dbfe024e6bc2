"""The heads that give scores and a box for every window of a feature map."""

import math

from keras import initializers, layers

from keras_pscaps.backends import Tensor
from keras_pscaps.layers import (
    CapsuleLength,
    CapsulePose,
    ClassChances,
    WindowCapsule,
)
from keras_pscaps.models.backbones.base import fan_in_uniform
from keras_pscaps.models.heads.base import Head, NetworkSpec
from keras_pscaps.windows import BOX_NUMBERS

_FIRST_WINDOW_SCORE = 0.02


def _ps_window(images: Tensor, spec: NetworkSpec) -> Tensor:
    x = spec.features(images)
    # Under equal couplings, this makes a window's total the mean of its votes, whatever its size.
    gain = spec.recipe.window_gain * spec.num_classes / (spec.window**2 * x.shape[-1] / 32)
    capsules = WindowCapsule(
        spec.num_classes, 8, spec.window, gain=gain, **spec.routing_options, name="ps_window_head"
    )(x)
    if spec.recipe.boxes_from_capsules:
        x = CapsulePose(name="pose")(capsules)
    return _with_boxes(CapsuleLength(name="window_scores")(capsules), x)


def _conv_window(images: Tensor, spec: NetworkSpec) -> Tensor:
    x = spec.features(images)
    logits = _logits(x, spec.num_classes, "conv_window_output")
    scores = layers.Activation("sigmoid", dtype="float32", name="window_scores")(logits)
    return _with_boxes(scores, x)


def _votes(images: Tensor, spec: NetworkSpec) -> Tensor:
    x = spec.features(images)
    logits = _logits(x, spec.num_classes, "votes_output")
    return _with_boxes(ClassChances(name="window_scores")(logits), x)


def _logits(features: Tensor, classes: int, name: str) -> Tensor:
    return layers.Conv2D(
        classes,
        1,
        kernel_initializer=fan_in_uniform(),
        bias_initializer=initializers.Constant(math.log(_FIRST_WINDOW_SCORE)),
        name=name,
    )(features)


def _with_boxes(scores: Tensor, features: Tensor) -> Tensor:
    boxes = layers.Conv2D(BOX_NUMBERS, 1, kernel_initializer="zeros", name="boxes")(features)
    return layers.Concatenate(dtype="float32", name="windows")([scores, boxes])


HEADS = {
    "votes": Head(_votes, "votes_output", has_windows=True, votes=True),
    "ps_window": Head(_ps_window, "ps_window_head", "uniform", has_windows=True),
    "conv_window": Head(_conv_window, "conv_window_output", has_windows=True),
}
