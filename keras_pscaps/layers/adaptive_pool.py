from typing import Any

import keras
from keras import ops

from keras_pscaps.backends import Shape, Tensor, serializable


@serializable
class AdaptiveAveragePool(keras.layers.Layer):
    """Averages (B, H, W, C) down to (B, size, size, C).

    Of a side S, bin i covers floor(i·S / size) to ceil((i + 1)·S / size). Unlike Keras's
    `AdaptiveAveragePooling2D`, this works when H and W are unknown until the call.
    """

    def __init__(self, size: int = 4, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size = size

    def _averaging_matrix(self, side: Tensor) -> Tensor:
        bins = ops.expand_dims(ops.arange(self.size, dtype="int32"), 1)
        scaled = ops.arange(side, dtype="int32") * self.size
        inside = ops.logical_and(scaled + self.size > bins * side, scaled < (bins + 1) * side)
        inside = ops.cast(inside, self.compute_dtype)
        return inside / ops.sum(inside, axis=1, keepdims=True)

    def call(self, inputs: Tensor) -> Tensor:
        _, height, width, channels = ops.shape(inputs)
        rows, columns = self._averaging_matrix(height), self._averaging_matrix(width)
        # One matrix for both axes: the LiteRT converter crashes on the same product as einsums.
        both = ops.reshape(rows[:, None, :, None] * columns[None, :, None, :], (self.size**2, -1))
        pooled = ops.matmul(both, ops.reshape(inputs, (-1, height * width, channels)))
        return ops.reshape(pooled, (-1, self.size, self.size, channels))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], self.size, self.size, input_shape[3]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "size": self.size}
