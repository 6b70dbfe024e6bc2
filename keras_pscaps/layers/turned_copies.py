import math
from typing import Any

import numpy as np
from keras import ops

from keras_pscaps.backends import Shape, Tensor, serializable
from keras_pscaps.errors import check_count
from keras_pscaps.layers.full_precision import FullPrecisionLayer
from keras_pscaps.layers.pixel_range import as_levels
from keras_pscaps.windows import BEYOND

_SIDE_UNIT = 8


@serializable
class TurnedCopies(FullPrecisionLayer):
    """Maps images (B, H, W, C) to (B × turns, S, S, C), each on a square that holds any turn of it.

    Copy k shows upright what lay k / turns of a full turn anticlockwise. The layers after this one
    so share their weights over orientations. `BestTurn` brings their results back together.
    """

    def __init__(self, turns: int = 12, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_count("turns", turns, minimum=3)
        self.turns = int(turns)

    def call(self, images: Tensor) -> Tensor:
        _, height, width, channels = ops.shape(images)
        side = square_side(height, width)
        steps = ops.cast(ops.arange(side), "float32") + 0.5 - ops.cast(side, "float32") / 2
        cosine, sine = (part[:, None, None] for part in turn_directions(self.turns))
        across, down = steps[None, None, :], steps[None, :, None]
        # A border of one pixel stands for all that lies beyond the image.
        padded = ops.pad(
            as_levels(self.widen(images)), ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=BEYOND
        )
        x = across * cosine + down * sine + ops.cast(width + 1, "float32") / 2
        y = down * cosine - across * sine + ops.cast(height + 1, "float32") / 2
        right, lower = (self.widen(place - ops.floor(place))[..., None] for place in (x, y))
        upper_left, upper_right, lower_left, lower_right = surrounding(padded, x, y)
        upper_row = upper_left + right * (upper_right - upper_left)
        lower_row = lower_left + right * (lower_right - lower_left)
        return ops.reshape(upper_row + lower * (lower_row - upper_row), (-1, side, side, channels))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, height, width, channels = input_shape
        side = height and width and square_side(height, width)
        return batch and batch * self.turns, side, side, channels

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "turns": self.turns}


def turn_directions(turns: int) -> tuple[Tensor, Tensor]:
    """The cosine and the sine of each turn, exact at the quarter turns."""
    angles = 2 * np.pi * np.arange(turns) / turns
    cosine, sine = (f(angles).round(7).astype("float32") for f in (np.cos, np.sin))
    return ops.convert_to_tensor(cosine), ops.convert_to_tensor(sine)


def square_side(height: Tensor, width: Tensor) -> Tensor:
    if isinstance(height, int) and isinstance(width, int):
        return _SIDE_UNIT * math.ceil(math.hypot(height, width) / _SIDE_UNIT)
    diagonal = ops.sqrt(ops.cast(height * height + width * width, "float32"))
    return _SIDE_UNIT * ops.cast(ops.ceil(diagonal / _SIDE_UNIT), "int32")


def surrounding(maps: Tensor, x: Tensor, y: Tensor) -> list[Tensor]:
    """The four cells of (B, H, W, C) around each place, row by row. Edges repeat outwards."""
    _, height, width, channels = ops.shape(maps)
    cells = ops.reshape(maps, (-1, height * width, channels))
    columns, rows = (
        [ops.clip(ops.cast(whole(place), "int32"), 0, end - 1) for whole in (ops.floor, ops.ceil)]
        for place, end in ((x, width), (y, height))
    )
    return [ops.take(cells, row * width + column, axis=1) for row in rows for column in columns]
