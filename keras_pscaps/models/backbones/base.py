"""What a backbone says about itself, and the pieces that our own backbones share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import keras
from keras import initializers, layers

from keras_pscaps.backends import Tensor
from keras_pscaps.layers import FusedBatchNormalization, WinogradConv2D

FEATURES = "features"
STEM = "stem_conv"


@dataclass(frozen=True)
class Backbone:
    """A way from standardised pixels to a feature map.

    Attributes:
        features: Maps a symbolic (B, H, W, C) to (B, h, w, channels). The capsule heads need a
            multiple of 32 channels.
        stride: The pixels from one cell of the map to the next.
        offset: How far the first cell's centre is from the image's corner, in pixels.
        name: What `model_info` calls it.
        mean: The per-channel mean that its weights expect, for pixels scaled to 0..1. None leaves
            the choice to `build_model`.
        std: Likewise.
        object_size: The side in pixels to which a detector scales a typical object.
        pretrained_layers: The layers that come trained, and so take smaller steps.
        load_weights: Called with the whole model once it is built.
        muon_layers: Its 1×1 convolutions that `ConvMuon` should treat as it does 3×3 ones.
    """

    features: Callable[[Tensor], Tensor]
    stride: int
    offset: float
    name: str = "custom"
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    object_size: float = 64
    pretrained_layers: Sequence[str] = ()
    load_weights: Callable[[keras.Model], None] = lambda model: None
    muon_layers: Sequence[str] = ()


def fan_in_uniform() -> initializers.Initializer:
    """Uniform in ±1/√fan_in, PyTorch's default."""
    return initializers.VarianceScaling(1 / 3, "fan_in", "uniform")


def conv_bn(
    x: Tensor, filters: int, size: int, stride: int, name: str, trainable: bool = True
) -> Tensor:
    """A convolution and a batch norm. `name` has a `{}` for each layer's kind."""
    if stride > 1 and size > 1:
        # At stride 2, "same" pads one side only; PyTorch pads both.
        x = layers.ZeroPadding2D(size // 2, name=name.format("pad"))(x)
    x = WinogradConv2D(
        filters,
        size,
        stride,
        padding="same" if stride == 1 else "valid",
        use_bias=False,
        kernel_initializer=fan_in_uniform(),
        trainable=trainable,
        name=name.format("conv"),
    )(x)
    return FusedBatchNormalization(
        momentum=0.9, epsilon=1e-5, trainable=trainable, name=name.format("bn")
    )(x)


def neck(x: Tensor) -> Tensor:
    """Brings any feature map to the 64 features that the heads are tuned for."""
    return layers.ReLU(name=FEATURES)(conv_bn(x, 64, 3, 1, "neck_{}"))
