"""The paper's residual backbone. Layer names are stable: weights are matched by them."""

from keras import initializers, layers

from keras_pscaps.backends import Tensor
from keras_pscaps.layers import FusedBatchNormalization

FEATURES = "features"
STEM = "stem_conv"
_BLOCKS_PER_STAGE = 3


def count_stages(height: int, width: int) -> int:
    """Three, and one more each time the shorter side doubles from 64 pixels."""
    return max(3, min(height, width).bit_length() - 3)


def fan_in_uniform() -> initializers.Initializer:
    """Uniform in ±1/√fan_in, PyTorch's default."""
    return initializers.VarianceScaling(1 / 3, "fan_in", "uniform")


def backbone(pixels: Tensor, stages: int) -> Tensor:
    """Maps (B, H, W, C) to 64 features at every 2^(stages − 1) pixels."""
    x = layers.ReLU(name="stem_relu")(_conv_bn(pixels, 16, 3, 1, "stem_{}"))
    for stage in range(1, stages + 1):
        for block in range(1, _BLOCKS_PER_STAGE + 1):
            name = f"stage{stage}_block{block}"
            stride = 2 if stage > 1 and block == 1 else 1
            x = _residual_sum(x, min(8 * 2**stage, 64), stride, name)
            last = (stage, block) == (stages, _BLOCKS_PER_STAGE)
            x = layers.ReLU(name=FEATURES if last else f"{name}_relu2")(x)
    return x


def _residual_sum(x: Tensor, filters: int, stride: int, name: str) -> Tensor:
    y = layers.ReLU(name=f"{name}_relu1")(_conv_bn(x, filters, 3, stride, name + "_{}1"))
    y = _conv_bn(y, filters, 3, 1, name + "_{}2")
    if stride > 1:
        x = _conv_bn(x, filters, 1, stride, name + "_shortcut_{}")
    return layers.Add(name=f"{name}_add")([y, x])


def _conv_bn(x: Tensor, filters: int, size: int, stride: int, name: str) -> Tensor:
    if stride > 1 and size > 1:
        # At stride 2, "same" pads one side only; the paper pads both.
        x = layers.ZeroPadding2D(1, name=name.format("pad"))(x)
    x = layers.Conv2D(
        filters,
        size,
        stride,
        padding="same" if stride == 1 else "valid",
        use_bias=False,
        kernel_initializer=fan_in_uniform(),
        name=name.format("conv"),
    )(x)
    return FusedBatchNormalization(momentum=0.9, epsilon=1e-5, name=name.format("bn"))(x)
