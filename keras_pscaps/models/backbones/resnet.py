"""ResNet-18 and ResNet-50 (He and others, 2015), cut after their third stage.

That stage is merged into the second, so the features have a stride of 8. Layers carry the names
that timm and torchvision give their weights.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from keras import layers

from keras_pscaps.backends import Tensor
from keras_pscaps.files import PathLike
from keras_pscaps.layers import MergeLevels
from keras_pscaps.models.backbones.base import Backbone, conv_bn, neck
from keras_pscaps.models.backbones.imagenet import pretrained_backbone

_BLOCKS = {"resnet18": (2, 2, 2), "resnet50": (3, 4, 6)}
_MERGED_CHANNELS = 96


class _Convolution(NamedTuple):
    """`name` is ours, with a `{}` for the layer's kind; `conv` and `norm` are the publisher's."""

    name: str
    conv: str
    norm: str
    filters: int
    size: int
    stride: int


_STEM = _Convolution("stem_{}", "conv1", "bn1", 64, 7, 2)


def resnet_backbone(name: str, channels: int, weights: PathLike) -> Backbone:
    sources = {c.name.format("conv"): c.conv for c in convolutions(name)}
    sources |= {c.name.format("bn"): c.norm for c in convolutions(name)}
    untrained = Backbone(partial(_features, name, False), 8, 0.5, name)
    return pretrained_backbone(
        untrained, partial(_features, name, True), channels, weights, sources
    )


def convolutions(network: str) -> list[_Convolution]:
    return [_STEM, *(c for _, path, shortcut in _blocks(network) for c in path + shortcut)]


def _blocks(network: str) -> Iterator[tuple[int, list[_Convolution], list[_Convolution]]]:
    """Each residual block's stage, its main path, and its shortcut, which may be empty."""
    for stage, count in enumerate(_BLOCKS[network], 1):
        width = 32 * 2**stage
        for block in range(count):
            stride = 2 if stage > 1 and block == 0 else 1
            shapes = [(width, 3, stride), (width, 3, 1)]
            if network == "resnet50":
                shapes = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            ours, theirs = f"layer{stage}_{block}_", f"layer{stage}.{block}."
            path = [
                _Convolution(f"{ours}{{}}{i}", f"{theirs}conv{i}", f"{theirs}bn{i}", *shape)
                for i, shape in enumerate(shapes, 1)
            ]
            names = f"{ours}shortcut_{{}}", f"{theirs}downsample.0", f"{theirs}downsample.1"
            widens = block == 0 and (stage > 1 or network == "resnet50")
            yield stage, path, [_Convolution(*names, shapes[-1][0], 1, stride)] * widens


def _features(network: str, pretrained: bool, pixels: Tensor) -> Tensor:
    def apply(x: Tensor, c: _Convolution, stage: int) -> Tensor:
        # The earliest features suit any photo, and freezing them saves a third of the work.
        return conv_bn(x, c.filters, c.size, c.stride, c.name, stage > 1 or not pretrained)

    x = layers.ReLU(name="stem_relu")(apply(pixels, _STEM, 0))
    x = layers.MaxPooling2D(3, 2, name="stem_pool")(layers.ZeroPadding2D(1, name="pool_pad")(x))
    stages = {}
    for stage, path, shortcut in _blocks(network):
        y = x
        for c in path[:-1]:
            y = layers.ReLU(name=c.name.format("relu"))(apply(y, c, stage))
        y = apply(y, path[-1], stage)
        x = apply(x, shortcut[0], stage) if shortcut else x
        x = layers.Add(name=path[-1].name.format("add"))([y, x])
        x = stages[stage] = layers.ReLU(name=path[-1].name.format("relu"))(x)
    levels = [conv_bn(stages[i], _MERGED_CHANNELS, 1, 1, f"lateral{i}_{{}}") for i in (2, 3)]
    return neck(layers.ReLU(name="merged_relu")(MergeLevels(name="merged")(levels)))
