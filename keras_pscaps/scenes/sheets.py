"""Small images that are already cut to their object, laid out on sheets as photos with boxes."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from keras_pscaps.data.split import Split

LARGEST_SIDE = 64
_LEAST_FILL = 0.55
_IMAGES_LOOKED_AT = 100
_SHEET_COLUMNS = 6


def _rim_colours(images: np.ndarray) -> np.ndarray:
    rims = [images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]]
    return np.median(np.concatenate(rims, axis=1), axis=1)


def fill_their_frames(split: Split) -> bool:
    """Whether what differs from the images' rims spans most of each."""
    images = split.sample(_IMAGES_LOOKED_AT).arrays()[0].astype(np.float32)
    contrast = np.abs(images - _rim_colours(images)[:, None, None]).max(axis=-1)
    contrast = ndimage.gaussian_filter(contrast, (0, 1, 1))
    marked = contrast >= contrast.max(axis=(1, 2), keepdims=True) / 3
    fills = []
    for lines in (marked.any(axis=1), marked.any(axis=2)):
        fills.append(1 - (lines.argmax(axis=1) + lines[:, ::-1].argmax(axis=1)) / lines.shape[1])
    return bool(np.median(np.maximum(*fills)) >= _LEAST_FILL)


def sheets(split: Split, spacing: float = 2) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each sheet's pixels, boxes and labels. Its background is the colour of its images' rims.

    Each image lies somewhere in a cell of `spacing` times its sides.
    """
    rng, sides = np.random.default_rng(0), np.array(split.image_shape[1::-1])
    order, cell = rng.permutation(len(split)), np.ceil(spacing * sides).astype(int)
    for rows in np.array_split(order, math.ceil(len(order) / _SHEET_COLUMNS**2)):
        images, labels = split.select(rows).arrays()
        width, height = cell * _SHEET_COLUMNS
        sheet = np.empty((height, width, images.shape[-1]), np.uint8)
        sheet[:] = np.median(_rim_colours(images), axis=0)
        places = np.stack(np.divmod(np.arange(len(rows)), _SHEET_COLUMNS)[::-1], axis=1)
        corners = cell * places + rng.integers(cell - sides, size=places.shape)
        for image, (left, top) in zip(images, corners, strict=True):
            sheet[top : top + sides[1], left : left + sides[0]] = image
        yield sheet, np.hstack([corners, corners + sides]), labels
