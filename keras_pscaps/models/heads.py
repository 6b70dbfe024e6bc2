"""The networks by name: five heads on the paper's backbone, and the original CapsNet."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from keras import initializers, layers

from keras_pscaps.backends import Tensor
from keras_pscaps.errors import InputError
from keras_pscaps.layers import (
    AdaptiveAveragePool,
    CapsuleLength,
    ContrastGate,
    FCCapsule,
    PixelNormalization,
    PrimaryCapsReshape,
    PSCapsule,
    Reconstruction,
)
from keras_pscaps.models.backbones.paper import (
    FEATURES,
    STEM,
    backbone,
    count_stages,
    fan_in_uniform,
)
from keras_pscaps.recipes import Recipe

CAPSULE_HEADS = ("ps", "fc", "sabour")
SCORES = "scores"
_SABOUR_SMALLEST_SIDE = 17


@dataclass(frozen=True)
class NetworkSpec:
    num_classes: int
    input_shape: tuple[int, int, int]
    normalization: PixelNormalization
    recipe: Recipe
    routing_options: dict[str, Any]
    decoder: bool

    @property
    def stages(self) -> int:
        return count_stages(*self.input_shape[:2])

    def features(self, images: Tensor) -> Tensor:
        return backbone(self.normalization(images), self.stages)


def _ps(images: Tensor, spec: NetworkSpec) -> Tensor:
    x = spec.features(images)
    if spec.recipe.flat_contrast:
        std = spec.normalization.std
        threshold = spec.recipe.flat_contrast * 255 * sum(std) / len(std)
        x = ContrastGate(2 ** (spec.stages - 1), threshold, name="contrast_gate")([x, images])
    x = PrimaryCapsReshape(gain=spec.recipe.ps_gain, name="primary_capsules")(x)
    x = PSCapsule(spec.num_classes, 8, **spec.routing_options, name="ps_head")(x)
    return _capsule_scores(x, images, spec)


def _fc(images: Tensor, spec: NetworkSpec) -> Tensor:
    x = AdaptiveAveragePool(4, name="pool")(spec.features(images))
    x = PrimaryCapsReshape(gain=spec.recipe.fc_gain, name="primary_capsules")(x)
    x = FCCapsule(spec.num_classes, 8, **spec.routing_options, name="fc_head")(x)
    return _capsule_scores(x, images, spec)


def _cnn(images: Tensor, spec: NetworkSpec) -> Tensor:
    x = AdaptiveAveragePool(4, name="pool")(spec.features(images))
    x = _dense(layers.Flatten(name="flatten")(x), 256, "cnn_hidden", "relu")
    return _sigmoid_scores(_dense(x, spec.num_classes, "cnn_output"))


def _gap(images: Tensor, spec: NetworkSpec) -> Tensor:
    x = layers.GlobalAveragePooling2D(name="pool")(spec.features(images))
    return _sigmoid_scores(_dense(x, spec.num_classes, "gap_output"))


def _gmp(images: Tensor, spec: NetworkSpec) -> Tensor:
    # Each class starts at its base rate: a maximum over positions would start near 1.
    prior = initializers.Constant(-math.log(spec.num_classes))
    x = layers.Conv2D(
        spec.num_classes,
        1,
        kernel_initializer=fan_in_uniform(),
        bias_initializer=prior,
        name="gmp_output",
    )(spec.features(images))
    return _sigmoid_scores(layers.GlobalMaxPooling2D(name="pool")(x))


def _sabour(images: Tensor, spec: NetworkSpec) -> Tensor:
    if min(spec.input_shape[:2]) < _SABOUR_SMALLEST_SIDE:
        raise InputError(
            f"The two 9×9 convolutions of 'sabour' need at least {_SABOUR_SMALLEST_SIDE} pixels a "
            f"side. Use larger images or another head. Received: input_shape={spec.input_shape}"
        )
    x = layers.Conv2D(256, 9, activation="relu", name=STEM)(spec.normalization(images))
    x = layers.Conv2D(256, 9, strides=2, name=FEATURES)(x)
    x = PrimaryCapsReshape(8, squash=True, name="primary_capsules")(x)
    x = FCCapsule(
        spec.num_classes,
        16,
        **spec.routing_options,
        kernel_initializer=initializers.RandomNormal(stddev=0.05),
        name="sabour_head",
    )(x)
    return _capsule_scores(x, images, spec)


def _capsule_scores(capsules: Tensor, images: Tensor, spec: NetworkSpec) -> Tensor:
    if spec.decoder:
        capsules = Reconstruction(spec.input_shape, name="decoder")([capsules, images])
    return CapsuleLength(name=SCORES)(capsules)


def _sigmoid_scores(logits: Tensor) -> Tensor:
    return layers.Activation("sigmoid", dtype="float32", name=SCORES)(logits)


def _dense(x: Tensor, units: int, name: str, activation: str | None = None) -> Tensor:
    limit = x.shape[-1] ** -0.5
    return layers.Dense(
        units,
        activation,
        kernel_initializer=fan_in_uniform(),
        bias_initializer=initializers.RandomUniform(-limit, limit),
        name=name,
    )(x)


HEADS: dict[str, Callable[[Tensor, NetworkSpec], Tensor]] = {
    "ps": _ps,
    "fc": _fc,
    "cnn": _cnn,
    "gap": _gap,
    "gmp": _gmp,
    "sabour": _sabour,
}
# The layer of each head that first weighs the features.
FIRST_LAYERS = {
    "ps": "ps_head",
    "fc": "fc_head",
    "cnn": "cnn_hidden",
    "gap": "gap_output",
    "gmp": "gmp_output",
    "sabour": "sabour_head",
}
