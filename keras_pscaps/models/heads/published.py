"""Other authors' capsule networks, each whole and as published."""

import math
from functools import partial

from keras import initializers, layers

from keras_pscaps.backends import Tensor
from keras_pscaps.errors import InputError
from keras_pscaps.layers import (
    ClassMatrixCapsule,
    ConvMatrixCapsule,
    FCCapsule,
    FusedBatchNormalization,
    PrimaryCapsReshape,
    PrimaryMatrixCapsule,
    RisingMargin,
)
from keras_pscaps.losses import SpreadLoss
from keras_pscaps.models.backbones.base import FEATURES, STEM
from keras_pscaps.models.heads.base import SCORES, Head, NetworkSpec, capsule_scores

_STEPS_WITHOUT_A_SCHEDULE = 2000
_EM_LAYERS = (STEM, "primary_capsules", "conv_capsules1", "conv_capsules2", "em_head")


def _sabour(images: Tensor, spec: NetworkSpec) -> Tensor:
    """Sabour, Frosst and Hinton, 2017."""
    _check_side("sabour", spec, 17)
    x = layers.Conv2D(256, 9, activation="relu", name=STEM)(spec.normalization(images))
    x = layers.Conv2D(256, 9, strides=2, name=FEATURES)(x)
    x = PrimaryCapsReshape(spec.primary_dim or 8, squash=True, name="primary_capsules")(x)
    return _class_capsule_scores(x, spec, "sabour_head", stddev=0.05)


def _efficient(images: Tensor, spec: NetworkSpec) -> Tensor:
    """Efficient-CapsNet, by Mazzia, Salvetti and Chiaberge, 2021."""
    _check_side("efficient", spec, 11)
    x = spec.normalization(images)
    shapes = {STEM: (32, 5, 1), "conv2": (64, 3, 1), "conv3": (64, 3, 1), "conv4": (128, 3, 2)}
    for name, shape in shapes.items():
        x = layers.Conv2D(*shape, activation="relu", kernel_initializer="he_normal", name=name)(x)
        norm = FEATURES if name == "conv4" else f"{name}_bn"
        x = FusedBatchNormalization(momentum=0.9, name=norm)(x)
    x = layers.DepthwiseConv2D(x.shape[1:3], name="primary_conv")(x)
    x = PrimaryCapsReshape(spec.primary_dim or 8, squash="exponential", name="primary_capsules")(x)
    return _class_capsule_scores(x, spec, "efficient_head", stddev=0.1)


def _class_capsule_scores(primary: Tensor, spec: NetworkSpec, name: str, stddev: float) -> Tensor:
    start = initializers.RandomNormal(stddev=stddev)
    layer = FCCapsule(
        spec.num_classes,
        spec.capsule_dim or 16,
        **spec.routing_options,
        kernel_initializer=start,
        name=name,
    )
    return capsule_scores(layer(primary), spec)


def _em(images: Tensor, spec: NetworkSpec) -> Tensor:
    """The small network of Hinton, Sabour and Frosst, 2018."""
    _check_side("em", spec, 17)
    iterations = spec.routing_options["iterations"]
    x = layers.Conv2D(64, 5, 2, name=STEM)(spec.normalization(images))
    x = PrimaryMatrixCapsule(8, name="primary_capsules")(layers.ReLU(name=FEATURES)(x))
    hidden = partial(
        ConvMatrixCapsule, 16, 3, iterations=iterations, added_variance=spec.recipe.em_variance
    )
    x = hidden(strides=2, name="conv_capsules1")(x)
    x = hidden(strides=1, name="conv_capsules2")(x)
    _, scores = ClassMatrixCapsule(spec.num_classes, iterations=iterations, name="em_head")(x)
    rise = math.ceil((spec.total_steps or _STEPS_WITHOUT_A_SCHEDULE) / 2)
    return RisingMargin(rise, name=SCORES)(scores)


def _check_side(head: str, spec: NetworkSpec, least: int) -> None:
    if min(spec.input_shape[:2]) < least:
        raise InputError(
            f"The unpadded layers of {head!r} need at least {least} pixels a side. Use larger "
            f"images or another head. Received: input_shape={spec.input_shape}"
        )


_whole = partial(Head, tied_to_positions=True, whole_network=True)
HEADS = {
    "sabour": _whole(_sabour, "sabour_head", "dynamic"),
    "efficient": _whole(_efficient, "efficient_head", "attention"),
    "em": _whole(_em, "em_head", "em", loss=lambda _: SpreadLoss(), muon_layers=_EM_LAYERS),
}
