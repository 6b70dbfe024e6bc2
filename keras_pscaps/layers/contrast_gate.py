from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_pscaps.backends import Shape, Tensor, serializable
from keras_pscaps.layers.pixel_range import Statistics, unstandardised


@serializable
class ContrastGate(keras.layers.Layer):
    """Silences a feature map wherever the image under it is flat. It has no weights.

    A PS score is a sum over positions, so enough plain background outvotes any object. Behind this
    gate, plain background adds exactly nothing. Call it on `[features, images]`.

    Args:
        stride: Pixels per position of the feature map.
        threshold: The gate is shut where the nearby pixels span at most this many of the 255
            levels, and fully open from twice as many.
        statistics: The mean and the deviation by which the images are standardised, if they are.
    """

    def __init__(
        self, stride: int, threshold: float, statistics: Statistics | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self.stride = stride
        self.threshold = threshold
        self.statistics = statistics and tuple(map(tuple, statistics))

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        features, images = inputs
        images = unstandardised(ops.cast(images, "float32"), self.statistics)
        channels = images.shape[-1]
        # The darkest pixel is the brightest of the negative, so one pooling finds both.
        both = ops.concatenate([images, 255 - images], axis=-1)
        reach = self.stride - 1
        both = ops.pad(both, ((0, 0), (reach, reach), (reach, reach), (0, 0)))
        peaks = ops.max_pool(both, 2 * reach + 1, self.stride, data_format="channels_last")
        span = ops.max(peaks[..., :channels] + peaks[..., channels:], axis=-1, keepdims=True) - 255
        gate = ops.stop_gradient(ops.clip(span / self.threshold - 1, 0, 1))
        return ops.cast(features, self.compute_dtype) * ops.cast(gate, self.compute_dtype)

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return input_shape[0]

    def get_config(self) -> dict[str, Any]:
        names = ("stride", "threshold", "statistics")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
