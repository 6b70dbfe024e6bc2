from dataclasses import asdict
from typing import Any

import numpy as np
from keras import ops

from keras_pscaps.backends import Shape, Tensor, serializable
from keras_pscaps.layers.full_precision import FullPrecisionLayer
from keras_pscaps.layers.patches import patches
from keras_pscaps.windows import BOX_NUMBERS, WindowGrid

# Votes disagree wholly at this distance, as a share of the box's side, or at twice it in log size.
_TOLERANCE = 0.3
# As many votes for nothing are counted in every box, so that a few places are never a sure find.
_DOUBTERS = 1.0
_OFF_CENTRE_COST = 0.15


@serializable
class Agreement(FullPrecisionLayer):
    """Turns each place's vote for a whole object into what the places around it agree on.

    Inputs and outputs are (B, H, W, classes + 4): a chance for each class, and a box as in
    `WindowGrid`. A place's support is the mean chance of an object over the places inside its box,
    where each counts only as far as it voted for the same box. Its new box is the mean of those
    votes. The places nearest to it share that support out among the classes. There are no weights.

    Args:
        stride: See `WindowGrid`.
        offset: Likewise.
        object_size: Likewise.
        window: The side, in places, of the square whose votes are heard.
        naming_window: Likewise, of the square that shares the support out.
    """

    def __init__(
        self,
        stride: int,
        offset: float,
        object_size: float,
        window: int = 7,
        naming_window: int = 3,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.grid = WindowGrid(stride, offset, object_size)
        self.window, self.naming_window = window, naming_window

    def call(self, inputs: Tensor) -> Tensor:
        votes = self.widen(inputs)
        chances, boxes = votes[..., :-BOX_NUMBERS], votes[..., -BOX_NUMBERS:]
        support, boxes = self._agreed(ops.sum(chances, axis=-1, keepdims=True), boxes)
        side = self.naming_window
        nearby = ops.average_pool(_padded(chances, side // 2), side, 1, data_format="channels_last")
        scores = nearby * (support / (ops.sum(nearby, axis=-1, keepdims=True) + 1e-4))
        return ops.concatenate([scores, boxes], axis=-1)

    def _agreed(self, chance: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """The last axis of each map here runs over the places heard. Distances are in steps."""
        grid, reach = self.grid, self.window // 2

        def total(values: Tensor) -> Tensor:
            return ops.sum(values, axis=-1, keepdims=True)

        numbers = [boxes[..., axis : axis + 1] for axis in range(BOX_NUMBERS)]
        # Gathered as one batch, since on a small map the number of ops decides the time.
        stacked = _padded(ops.concatenate([chance, *numbers]), reach)
        chances, *heard = ops.split(patches(stacked, self.window), 1 + BOX_NUMBERS)
        cells = np.mgrid[: self.window, : self.window][::-1].reshape(2, -1) - reach
        places = [self.widen(x) for x in (cells * grid.stride / grid.step_unit).astype("float32")]
        sides = [grid.object_size * ops.exp(ops.clip(x, -4, 4)) for x in numbers[2:]]
        per_side = [grid.step_unit / ops.maximum(x, grid.narrowest_voters) for x in sides]
        offsets = [place - own for place, own in zip(places, numbers[:2], strict=True)]
        gaps = [theirs + offset for theirs, offset in zip(heard[:2], offsets, strict=True)]
        gaps += [theirs - own for theirs, own in zip(heard[2:], numbers[2:], strict=True)]
        apart = sum(ops.square(g * u) for g, u in zip(gaps, [*per_side, 0.5, 0.5], strict=True))
        radii: Tensor = sum(ops.square(x * (2 * u)) for x, u in zip(offsets, per_side, strict=True))
        inside = ops.clip(2 - 2 * radii, 0, 1)
        weights = chances * inside * ops.relu(1 - apart / _TOLERANCE**2)
        mass, middle = total(weights), self.window**2 // 2
        is_central = ops.relu(1 - _OFF_CENTRE_COST * radii[..., middle : middle + 1])
        moves = ops.concatenate([total(gap * weights) for gap in gaps], axis=-1) / (mass + 1e-2)
        return mass * is_central / (total(inside) + _DOUBTERS), boxes + moves

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        windows = {"window": self.window, "naming_window": self.naming_window}
        return {**super().get_config(), **asdict(self.grid), **windows}


def _padded(maps: Tensor, reach: int) -> Tensor:
    return ops.pad(maps, ((0, 0), (reach, reach), (reach, reach), (0, 0)))
