"""MobileNetV3-Large (Howard and others, 2019), cut after its fifth stage.

That stage is merged into the third, so the features have a stride of 8. The original scales some
channels by a gate that averages over the whole image. A find would then depend on the rest of the
photo, so each gate is fixed at its usual value, and folded into the kernel that follows it.

Stages that are tuned on made scenes forget what real things look like. So `mobilenet_twin` runs a
frozen copy of them too, and of the sixth stage, which sees the whole of a large object.
"""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from keras import layers

from keras_pscaps.backends import Tensor
from keras_pscaps.files import PathLike
from keras_pscaps.layers import FusedBatchNormalization, MergeLevels
from keras_pscaps.models.backbones.base import Backbone, conv_bn, neck
from keras_pscaps.models.backbones.imagenet import pretrained_backbone

# For each stage, its kernels' side, its output channels, and each block's hidden channels.
_STAGES = [
    (3, 16, [16]),
    (3, 24, [64, 72]),
    (5, 40, [72, 120, 120]),
    (3, 80, [240, 200, 184, 184]),
    (3, 112, [480, 672]),
    (5, 160, [672, 960, 960]),
]
_HALVING_STAGES = (1, 2, 3, 5)
_FIRST_TUNED_STAGE, _LAST_TUNED_STAGE, _FIRST_SWISH_STAGE = 2, 4, 3
_MERGED_CHANNELS = 96


class _Block(NamedTuple):
    stage: int
    number: int
    size: int
    hidden: int
    filters: int
    is_twin: bool

    @property
    def activation(self) -> str:
        return "hard_silu" if self.stage >= _FIRST_SWISH_STAGE else "relu"

    def name(self, step: str) -> str:
        return f"{'twin' if self.is_twin else 'block'}{self.stage}_{self.number}_{step}_{{}}"

    @property
    def source(self) -> str:
        return f"blocks.{self.stage}.{self.number}"

    @property
    def steps(self) -> dict[str, str]:
        """The publisher's name for each of its convolutions. The first block does not expand."""
        if self.stage == 0:
            return {"mix": "conv_dw", "project": "conv_pw"}
        return {"expand": "conv_pw", "mix": "conv_dw", "project": "conv_pwl"}


def _blocks(stages: range, is_twin: bool = False) -> list[_Block]:
    return [
        _Block(stage, number, size, hidden, filters, is_twin)
        for stage, (size, filters, widths) in enumerate(_STAGES)
        for number, hidden in enumerate(widths)
        if stage in stages
    ]


_OWN_BLOCKS = _blocks(range(_LAST_TUNED_STAGE + 1))
_TWIN_BLOCKS = _blocks(range(_FIRST_TUNED_STAGE, len(_STAGES)), is_twin=True)


def mobilenet_backbone(channels: int, weights: PathLike, has_twin: bool) -> Backbone:
    sources = {"stem_conv": "conv_stem", "stem_bn": "bn1"}
    for block in _OWN_BLOCKS + _TWIN_BLOCKS * has_twin:
        for count, (step, theirs) in enumerate(block.steps.items(), 1):
            sources[block.name(step).format("conv")] = f"{block.source}.{theirs}"
            sources[block.name(step).format("bn")] = f"{block.source}.bn{count}"
    pointwise = [name for name in sources if name.endswith(("expand_conv", "project_conv"))]
    name, features = "mobilenet_twin" if has_twin else "mobilenet", partial(_features, has_twin)
    untrained = Backbone(partial(features, False), 8, 0.5, name, muon_layers=pointwise)
    return pretrained_backbone(
        untrained, partial(features, True), channels, weights, sources, _with_fixed_gates
    )


def _features(has_twin: bool, pretrained: bool, pixels: Tensor) -> Tensor:
    def stages(x: Tensor, blocks: list[_Block]) -> dict[int, Tensor]:
        ends = {}
        for block in blocks:
            is_tuned = block.stage >= _FIRST_TUNED_STAGE and not block.is_twin
            x = ends[block.stage] = _inverted_residual(x, block, is_tuned or not pretrained)
        return ends

    x = conv_bn(pixels, 16, 3, 2, "stem_{}", not pretrained)
    own = stages(layers.Activation("hard_silu", name="stem_act")(x), _OWN_BLOCKS)
    if has_twin:
        twin = stages(own[_FIRST_TUNED_STAGE - 1], _TWIN_BLOCKS)
        own[4] = layers.Concatenate(name="with_twin")([own[4], twin[4]])
    fine, coarse = _lateral(own, 2), _lateral(own, 4)
    if has_twin:
        coarse = MergeLevels(name="merged_coarse")([coarse, _lateral(twin, 5)])
    return neck(layers.ReLU(name="merged_relu")(MergeLevels(name="merged")([fine, coarse])))


def _lateral(ends: dict[int, Tensor], stage: int) -> Tensor:
    return conv_bn(ends[stage], _MERGED_CHANNELS, 1, 1, f"lateral{stage}_{{}}")


def _inverted_residual(x: Tensor, block: _Block, trainable: bool) -> Tensor:
    y, mix = x, block.name("mix")
    if "expand" in block.steps:
        y = conv_bn(y, block.hidden, 1, 1, block.name("expand"), trainable)
        y = layers.Activation(block.activation, name=block.name("expand").format("act"))(y)
    halves = block.number == 0 and block.stage in _HALVING_STAGES
    if halves:
        y = layers.ZeroPadding2D(block.size // 2, name=mix.format("pad"))(y)
    y = layers.DepthwiseConv2D(
        block.size,
        2 if halves else 1,
        "valid" if halves else "same",
        use_bias=False,
        trainable=trainable,
        name=mix.format("conv"),
    )(y)
    y = FusedBatchNormalization(
        momentum=0.9, epsilon=1e-5, trainable=trainable, name=mix.format("bn")
    )(y)
    y = layers.Activation(block.activation, name=mix.format("act"))(y)
    y = conv_bn(y, block.filters, 1, 1, block.name("project"), trainable)
    if x.shape[-1] != block.filters:
        return y
    return layers.Add(name=block.name("project").format("add"))([y, x])


def _with_fixed_gates(stored: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    fixed = dict(stored)
    for block in _blocks(range(len(_STAGES))):
        if f"{block.source}.se.conv_reduce.weight" in stored:
            kernel = f"{block.source}.conv_pwl.weight"
            fixed[kernel] = stored[kernel] * _usual_gate(stored, block)[:, None, None]
    return fixed


def _usual_gate(stored: Mapping[str, np.ndarray], block: _Block) -> np.ndarray:
    """The gate for the mean activation, which the batch norm before it gives away."""

    def part(name: str) -> np.ndarray:
        return stored[f"{block.source}.{name}"].squeeze()

    points, shares = np.polynomial.hermite_e.hermegauss(32)
    x = part("bn2.bias")[:, None] + part("bn2.weight")[:, None] * points
    x = np.maximum(x, 0) if block.activation == "relu" else x * np.clip(x / 6 + 0.5, 0, 1)
    x = part("se.conv_reduce.weight") @ (x @ shares / shares.sum()) + part("se.conv_reduce.bias")
    x = part("se.conv_expand.weight") @ np.maximum(x, 0) + part("se.conv_expand.bias")
    return np.asarray(np.clip(x / 6 + 0.5, 0, 1))
