"""The paper's residual backbone. Layer names are stable: weights are matched by them."""

from functools import partial

from keras import layers

from keras_pscaps.backends import Tensor
from keras_pscaps.models.backbones.base import FEATURES, Backbone, conv_bn

_BLOCKS_PER_STAGE = 3
_OBJECT_SIZE = 36


def count_stages(height: int, width: int) -> int:
    """Three, and one more each time the shorter side doubles from 64 pixels."""
    return max(3, min(height, width).bit_length() - 3)


def paper_backbone(stages: int, depth: int | None = None) -> Backbone:
    build = partial(backbone, stages=stages, depth=depth)
    return Backbone(build, 2 ** (stages - 1), offset=0.5, name="paper", object_size=_OBJECT_SIZE)


def backbone(pixels: Tensor, stages: int, depth: int | None = None) -> Tensor:
    """Maps (B, H, W, C) to 64 features at every 2^(stages − 1) pixels, `depth` blocks a stage."""
    depth = depth or _BLOCKS_PER_STAGE
    x = layers.ReLU(name="stem_relu")(conv_bn(pixels, 16, 3, 1, "stem_{}"))
    for stage in range(1, stages + 1):
        for block in range(1, depth + 1):
            name = f"stage{stage}_block{block}"
            stride = 2 if stage > 1 and block == 1 else 1
            x = _residual_sum(x, min(8 * 2**stage, 64), stride, name)
            last = (stage, block) == (stages, depth)
            x = layers.ReLU(name=FEATURES if last else f"{name}_relu2")(x)
    return x


def _residual_sum(x: Tensor, filters: int, stride: int, name: str) -> Tensor:
    y = layers.ReLU(name=f"{name}_relu1")(conv_bn(x, filters, 3, stride, name + "_{}1"))
    y = conv_bn(y, filters, 3, 1, name + "_{}2")
    if stride > 1:
        x = conv_bn(x, filters, 1, stride, name + "_shortcut_{}")
    return layers.Add(name=f"{name}_add")([y, x])
