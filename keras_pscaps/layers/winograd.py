"""3×3 convolution by Winograd's F(4×4, 3×3), after Lavin and Gray (arXiv 1509.09308).

Each 6×6 patch and each kernel is taken to 36 points, where one product over the channels at each
point gives 4×4 outputs. That is a quarter of the multiplications, which oneDNN does not offer.
"""

import math

import keras
import numpy as np
from keras import ops

from keras_pscaps.backends import BACKEND, Tensor, has_gpu, serializable

_TILE, _POINTS = 4, 6
_FROM_INPUTS = np.array([
    [4, 0, -5, 0, 1, 0], [0, -4, -4, 1, 1, 0], [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0], [0, 4, 0, -5, 0, 1],
])  # fmt: skip
_FROM_KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]])
_FROM_KERNEL = (np.kron(_FROM_KERNEL, _FROM_KERNEL) / 24**2).astype("float32")
_TO_OUTPUTS = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0],
                        [0, 1, -1, 8, -8, 1]])  # fmt: skip
# The transforms grow with the map's side, and what they save grows with the channels.
_CHANNELS_PER_CELL = 2.5
_FEWEST_CHANNELS, _SHORTEST_SIDE = 64, 7


@serializable
class WinogradConv2D(keras.layers.Conv2D):
    """`Conv2D` that trains faster on a CPU under TensorFlow, with the same weights and config.

    It differs only for a plain 3×3 kernel over a small map of many channels, and there only by
    rounding. Outside training it is `Conv2D`, so exports hold an ordinary convolution.
    """

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        if training and self.trainable and self._is_plain() and self._gains(*inputs.shape[1:]):
            return convolve(inputs, ops.convert_to_tensor(self.kernel))
        return super().call(inputs)

    def _is_plain(self) -> bool:
        return (
            (self.kernel_size, self.strides, self.dilation_rate) == ((3, 3), (1, 1), (1, 1))
            and (self.padding, self.data_format, self.groups) == ("same", "channels_last", 1)
            and not self.use_bias
            and self.activation is keras.activations.linear
            # The transforms cancel large terms, which half precision cannot bear.
            and self.compute_dtype == "float32"
        )

    def _gains(self, height: int | None, width: int | None, channels: int) -> bool:
        if BACKEND != "tensorflow" or has_gpu() or height is None or width is None:
            return False
        needed = max(_FEWEST_CHANNELS, _CHANNELS_PER_CELL * max(height, width))
        return min(height, width) >= _SHORTEST_SIDE and min(channels, self.filters) >= needed


def convolve(images: Tensor, kernel: Tensor) -> Tensor:
    """As a convolution with "same" padding. The height and width must be known."""
    (_, height, width, channels), filters = images.shape, kernel.shape[3]
    (from_rows, to_rows), (from_columns, to_columns) = _transforms(height), _transforms(width)
    tiles_down = len(from_rows) // _POINTS
    kernel = ops.matmul(_FROM_KERNEL, ops.reshape(kernel, (9, -1)))
    # With the batch and the channels last, each transform is a product of long rows.
    x = ops.reshape(ops.transpose(images, (1, 2, 0, 3)), (height, width, -1))
    x = ops.matmul(from_rows, ops.reshape(ops.matmul(from_columns, x), (height, -1)))
    x = ops.transpose(ops.reshape(x, (_POINTS, tiles_down, _POINTS, -1)), (0, 2, 1, 3))
    x = ops.matmul(
        ops.reshape(x, (_POINTS**2, -1, channels)), ops.reshape(kernel, (-1, channels, filters))
    )
    x = ops.transpose(ops.reshape(x, (_POINTS, _POINTS, tiles_down, -1)), (0, 2, 1, 3))
    x = ops.matmul(to_rows, ops.reshape(x, (len(from_rows), -1)))
    x = ops.matmul(to_columns, ops.reshape(x, (height, len(from_columns), -1)))
    return ops.transpose(ops.reshape(x, (height, width, -1, filters)), (2, 0, 1, 3))


def _transforms(side: int) -> tuple[np.ndarray, np.ndarray]:
    """To the points of every tile along one side, and back. They also pad, and crop."""
    tiles = math.ceil(side / _TILE)
    inwards = np.zeros((_POINTS, tiles, tiles * _TILE + 2), "float32")
    outwards = np.zeros((tiles * _TILE, _POINTS, tiles), "float32")
    for tile in range(tiles):
        inwards[:, tile, tile * _TILE :][:, :_POINTS] = _FROM_INPUTS
        outwards[tile * _TILE :, :, tile][:_TILE] = _TO_OUTPUTS
    return inwards[..., 1 : side + 1].reshape(-1, side), outwards[:side].reshape(side, -1)
