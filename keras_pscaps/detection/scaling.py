"""The (H, W, C) pixels within a `box` of a picture that is scaled to `size`, a (width, height)."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import cv2
import numpy as np
from PIL import Image

Scaler: TypeAlias = Callable[[Image.Image, tuple[int, int], Sequence[int]], np.ndarray]

# A much smaller picture is averaged in blocks down to so many times its size first, which is fast.
RESIZING_GAP = 2
# Blurring and interpolating reach this many blocks from a new pixel's centre.
_REACH = 2


def scaled_exactly(image: Image.Image, size: tuple[int, int], box: Sequence[int]) -> np.ndarray:
    """By Pillow's bilinear filter, as an export's graph does it."""
    region = np.minimum(np.tile(np.divide(image.size, size), 2) * box, np.tile(image.size, 2))
    shape = box[2] - box[0], box[3] - box[1]
    part = image.resize(shape, Image.Resampling.BILINEAR, tuple(region.tolist()), RESIZING_GAP)
    return np.atleast_3d(np.asarray(part))


def scaled_quickly(image: Image.Image, size: tuple[int, int], box: Sequence[int]) -> np.ndarray:
    """Several times as fast, and on average within one grey level of `scaled_exactly`."""
    step, (start, end) = np.divide(image.size, size), np.reshape(box, (2, 2))
    block = np.ceil(step / RESIZING_GAP).astype(int)
    step /= block
    first = np.maximum(np.floor(start * step) - _REACH, 0)
    last = np.minimum(block * (np.ceil(end * step) + _REACH), image.size)
    region = np.concatenate([block * first, last]).astype(int).tolist()
    pixels = np.asarray(image.reduce(tuple(block.tolist()), tuple(region)))
    # With this blur, interpolating spreads a pixel as far as Pillow's wider filter does.
    across, down = (np.array([x, 1 - 2 * x, x]) for x in (np.maximum(step, 1) ** 2 - 1) / 12)
    pixels = cv2.sepFilter2D(pixels, -1, across, down, borderType=cv2.BORDER_REPLICATE)
    to_source = np.column_stack([np.diag(step), (start + 0.5) * step - 0.5 - first])
    flags, shape = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, (end - start).tolist()
    return np.atleast_3d(
        cv2.warpAffine(pixels, to_source, shape, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    )
