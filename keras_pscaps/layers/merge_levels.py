from collections.abc import Sequence

import keras
from keras import ops

from keras_pscaps.backends import Shape, Tensor, serializable


@serializable
class MergeLevels(keras.layers.Layer):
    """Adds a feature map to one of half its stride. Call it on `[fine, coarse]`, of any size."""

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        fine, coarse = inputs
        _, height, width, channels = ops.shape(coarse)
        # Doubled by joining, since `repeat` and `resize` have slow gradients on a CPU.
        wide = ops.reshape(ops.concatenate([coarse] * 2, -1), (-1, height, 2 * width * channels))
        doubled = ops.concatenate([wide] * 2, -1)
        doubled = ops.reshape(doubled, (-1, 2 * height, 2 * width, channels))
        return fine + doubled[:, : ops.shape(fine)[1], : ops.shape(fine)[2]]

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return input_shape[0]
