"""Bringing pixels of any depth to 8 bits: which number is white, and which ranges are refused."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from keras_pscaps.errors import InputError

WHITES = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16, 24, 32))
# Resizing and sharpening take floats past both ends of their range, by up to these shares of it.
_OVERSHOOT, _UNDERSHOOT = 0.5, 0.35
# Fractions that peak under this, and are not from 0 to 1, would make a black picture.
DARKEST_PEAK = 8
# A few hot pixels do not make a picture another camera's.
MOST_ABOVE_WHITE = 0.01


class Extent(NamedTuple):
    """What a picture's values say about its white. One widened from 8 bits uses all 16."""

    peak: float
    is_float: bool
    is_widened: bool

    @classmethod
    def of(cls, pixels: np.ndarray) -> "Extent":
        is_widened = pixels.dtype.str[1:] == "u2" and not (
            (pixels % 257).any() and (pixels % 256).any()
        )
        return cls(float(pixels.max(initial=0)), pixels.dtype.kind == "f", is_widened)


def white_level(extents: Iterable[Extent]) -> float | None:
    """The one white of some pictures: the top of the smallest usual range that holds them all.

    Cameras put 10, 12 or 14 bits into 16 without saying so, and only the values can tell.
    """
    if not (every := list(extents)):
        return None
    peak = max(extent.peak for extent in every)
    if all(extent.is_widened for extent in every):
        return 2**16 - 1
    if all(extent.is_float for extent in every):
        for white in (1, 255):
            if peak <= white * (1 + _OVERSHOOT):
                return white
    return next((white for white in WHITES if peak <= white), peak)


def to_8_bits(pixels: np.ndarray, name: str, white: float | None = None) -> np.ndarray:
    """`white` is that of the set. A picture that clearly is not of that set gets its own."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind == "b":
        return pixels.astype(np.uint8) * 255
    if pixels.dtype.kind not in "uif":
        raise InputError(f"{name} must hold real numbers. Received: {pixels.dtype}")
    low, extent = pixels.min(initial=0), Extent.of(pixels)
    own = white_level([extent]) or 1
    is_faint = white is None and own > 1 and extent.peak < DARKEST_PEAK and (pixels % 1).any()
    if not white or own == 1 or np.mean(pixels > white) > MOST_ABOVE_WHITE:
        white = own
    if is_faint or not (np.isfinite(extent.peak) and low >= -_UNDERSHOOT * white):
        raise InputError(
            f"{name} has values from {pixels.min():.4g} to {pixels.max():.4g}, so its black and "
            "its white are unknown. Give pixels from 0 to 255 or from 0 to 1, not normalised ones."
        )
    return np.rint(np.clip(pixels * np.float32(255 / white), 0, 255)).astype(np.uint8)


def is_opacity(band: np.ndarray) -> bool:
    """Whether a picture's last band is anywhere opaque, as one of infrared would not be."""
    peak = float(band.max(initial=0))
    if band.dtype.kind == "f":
        return any(0.99 * white <= peak <= (1 + _OVERSHOOT) * white for white in (1, 255))
    return band.dtype.kind == "b" or peak in WHITES
