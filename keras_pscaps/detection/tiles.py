"""One map of windows for a photo of any size, made in tiles of bounded memory."""

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from keras_pscaps.detection.scaling import Scaler, scaled_exactly
from keras_pscaps.windows import BEYOND, WindowGrid

if TYPE_CHECKING:
    from keras_pscaps.models.info import ModelInfo

LARGEST_TILE = 1280
_MARGIN_IN_OBJECTS = 1.5
_MOST_SCORES_AT_ONCE = 2_000_000
# Tiles start on the grid of the backbone's coarsest level, so they all see the same windows.
ALIGNMENT = 32


def tile_side(grid: WindowGrid, num_classes: int, turns: int = 0) -> int:
    side = min(LARGEST_TILE, grid.stride * cells_at_once(num_classes))
    return int(side / math.sqrt(pixel_cost(turns)))


def cells_at_once(num_classes: int) -> int:
    """The side of the largest square of windows whose scores fit in memory together."""
    return max(1, math.isqrt(_MOST_SCORES_AT_ONCE // num_classes))


def pixel_cost(turns: int) -> int:
    """How many pixels the network sees for each of a photo's. A turned copy has twice the area."""
    return 2 * turns or 1


def is_framed(info: "ModelInfo") -> bool:
    return bool(info.get("plan", {}).get("framed"))


def padding(length: Any, grid: WindowGrid, framed: bool) -> tuple[int, Any]:
    """The grey pixels before and after a side of this length, which is an integer or a tensor."""
    unit = math.lcm(ALIGNMENT, grid.stride)
    before, least_after = (unit, grid.stride) if framed else (0, 0)
    return before, least_after + unit - 1 - (length + least_after - 1) % unit


def stitched_windows(
    run: Callable[[np.ndarray], np.ndarray],
    image: Image.Image,
    size: tuple[int, int],
    grid: WindowGrid,
    side: int,
    framed: bool = False,
    scaled: Scaler = scaled_exactly,
) -> np.ndarray:
    """The windows of `image` scaled to `size`, a (width, height). `run` maps pixels to windows.

    Tiles overlap, and each gives only its middle. So an object on a seam has one peak, as it would
    in the whole photo.
    """
    unit = math.lcm(ALIGNMENT, grid.stride)
    margin = unit * math.ceil(_MARGIN_IN_OBJECTS * grid.object_size / unit)
    side = max(side // unit * unit, 3 * margin)
    bands = []
    for top, bottom, rows in _spans(size[1], side, margin, grid.stride):
        band = []
        for left, right, columns in _spans(size[0], side, margin, grid.stride):
            part = scaled(image, size, (left, top, right, bottom))
            band.append(_on_grey(run, part, grid, framed)[rows, columns])
        bands.append(np.concatenate(band, axis=1))
    return np.concatenate(bands)


def _on_grey(
    run: Callable[[np.ndarray], np.ndarray], pixels: np.ndarray, grid: WindowGrid, framed: bool
) -> np.ndarray:
    height, width, channels = pixels.shape
    (before, below), (_, beside) = (padding(length, grid, framed) for length in (height, width))
    # `np.pad` takes several times as long.
    padded = np.full((before + height + below, before + width + beside, channels), BEYOND, "uint8")
    padded[before : before + height, before : before + width] = pixels
    return run(padded)[before // grid.stride :, before // grid.stride :]


def _spans(length: int, side: int, margin: int, stride: int) -> Iterator[tuple[int, int, slice]]:
    """Each tile's first and last pixel along one axis, and the cells that it gives."""
    for start in range(0, max(1, length - 2 * margin), side - 2 * margin):
        end = min(start + side, length)
        last = math.ceil((end - start) / stride) if end == length else (side - margin) // stride
        yield start, end, slice(margin // stride if start else 0, last)
