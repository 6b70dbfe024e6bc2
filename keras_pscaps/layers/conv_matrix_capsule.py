from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from keras_pscaps.backends import Shape, Tensor, serializable
from keras_pscaps.errors import InputError, check_count
from keras_pscaps.layers.matrix_capsule import MatrixCapsule
from keras_pscaps.layers.patches import count_windows

_NEVER = -1e30


@serializable
class ConvMatrixCapsule(MatrixCapsule):
    """Convolutional matrix capsules. A child's parents compete for it across positions too.

    Maps poses (B, H, W, T, 4, 4) and activations (B, H, W, T) to the same for M types, with no
    padding. The kernel is (N, M, 4, 4), for the N = kernel_size² × T children of a window.

    Args:
        num_capsules: M.
        kernel_size: The window's side.
        strides: The step between windows.
        **kwargs: The routing options of `MatrixCapsule`.
    """

    def __init__(
        self, num_capsules: int, kernel_size: int = 3, strides: int = 1, **kwargs: Any
    ) -> None:
        super().__init__(num_capsules, **kwargs)
        check_count("kernel_size", kernel_size)
        check_count("strides", strides)
        self.kernel_size = int(kernel_size)
        self.strides = int(strides)

    def build(self, input_shape: Sequence[Shape]) -> None:
        height, width, types = self.map_shape(input_shape)
        if min(height, width) < self.kernel_size:
            raise InputError(
                f"A window of {self.kernel_size} does not fit into a map of {height}×{width}. Use "
                "larger images, or a smaller `kernel_size`."
            )
        self.add_weights(self.kernel_size**2 * types)

    def call(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        _, height, width, types = inputs[1].shape
        windows = self._windows(height, width)
        # One gather has a cheaper gradient than the slices of `patches`, and the size is fixed.
        poses, activations = (
            ops.take(
                ops.reshape(self.widen(part), (-1, height * width, types * numbers)),
                windows.ravel(),
                axis=1,
            )
            for part, numbers in zip(inputs, (16, 1), strict=True)
        )
        count, rivals = self.kernel.shape[0], _rivals(windows.ravel())

        def compete(logits: Tensor) -> Tensor:
            # A child's softmax is over the types within each window, and then over its windows.
            highest = ops.stop_gradient(ops.max(logits, axis=1, keepdims=True))
            weights = ops.exp(logits - highest)
            within = highest + ops.log(ops.sum(weights, axis=1, keepdims=True))
            slots = ops.reshape(within, (-1, len(rivals), types))
            slots = ops.pad(slots, ((0, 0), (0, 1), (0, 0)), constant_values=_NEVER)
            total = ops.logsumexp(ops.take(slots, rivals, axis=1), axis=2)
            return weights * ops.exp(highest - ops.reshape(total, (-1, 1, count)))

        votes = self.votes(ops.reshape(poses, (-1, count, 16)))
        parents = self.route(votes, ops.reshape(activations, (-1, count)), compete)
        return self.shaped(parents, windows.shape[:2])

    def _windows(self, height: int, width: int) -> np.ndarray:
        """The number of the map's position at each place in each window: (h, w, size, size)."""
        positions = np.arange(height * width, dtype=np.int32).reshape(height, width)
        windows = np.lib.stride_tricks.sliding_window_view(positions, (self.kernel_size,) * 2)
        return windows[:: self.strides, :: self.strides].copy()

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> tuple[Shape, ...]:
        *sides, types = self.map_shape(input_shape)
        places = [count_windows(side, self.kernel_size, self.strides) for side in sides]
        return self.output_shapes(input_shape[1][0], places, self.kernel_size**2 * types)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "kernel_size": self.kernel_size, "strides": self.strides}


def _rivals(held: np.ndarray) -> np.ndarray:
    """For each place in each window, all those that hold the same position of the map.

    Short rows are filled with the number one past the last place.
    """
    places = np.full((held.max() + 1, np.bincount(held).max()), len(held), np.int32)
    for position in np.unique(held):
        own = np.flatnonzero(held == position)
        places[position, : len(own)] = own
    return places[held]
