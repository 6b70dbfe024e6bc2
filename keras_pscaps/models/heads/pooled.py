"""The heads that give one score a class from a backbone's whole feature map."""

import math

from keras import initializers, layers

from keras_pscaps.backends import Tensor
from keras_pscaps.layers import (
    AdaptiveAveragePool,
    ContrastGate,
    FCCapsule,
    PrimaryCapsReshape,
    PSCapsule,
)
from keras_pscaps.models.backbones.base import fan_in_uniform
from keras_pscaps.models.heads.base import SCORES, Head, NetworkSpec, capsule_scores


def _ps(images: Tensor, spec: NetworkSpec) -> Tensor:
    x = spec.features(images)
    # The gate's grid is that of our own backbones, whose cell i is centred on pixel i × stride.
    if spec.recipe.flat_contrast and spec.trunk.offset == 0.5:
        pixels = spec.normalization
        threshold = spec.recipe.flat_contrast * 255 * sum(pixels.std) / len(pixels.std)
        gate = ContrastGate(spec.trunk.stride, threshold, pixels.statistics, name="contrast_gate")
        x = gate([x, pixels.output])
    return _through_capsules(x, spec, PSCapsule, spec.recipe.ps_gain, "ps_head")


def _fc(images: Tensor, spec: NetworkSpec) -> Tensor:
    x = AdaptiveAveragePool(4, name="pool")(spec.features(images))
    return _through_capsules(x, spec, FCCapsule, spec.recipe.fc_gain, "fc_head")


def _through_capsules(x: Tensor, spec: NetworkSpec, kind: type, gain: float, name: str) -> Tensor:
    x = PrimaryCapsReshape(spec.primary_dim or 32, gain, name="primary_capsules")(x)
    x = kind(spec.num_classes, spec.capsule_dim or 8, **spec.routing_options, name=name)(x)
    return capsule_scores(x, spec)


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


HEADS = {
    "ps": Head(_ps, "ps_head", "kmeans"),
    "fc": Head(_fc, "fc_head", "kmeans", tied_to_positions=True),
    "cnn": Head(_cnn, "cnn_hidden", tied_to_positions=True),
    "gap": Head(_gap, "gap_output"),
    "gmp": Head(_gmp, "gmp_output"),
}
