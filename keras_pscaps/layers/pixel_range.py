"""Reading pixels of any usual range as levels from 0 to 255, in ops that every export has.

Each image is judged by its own darkest and brightest value, so its scores never depend on the rest
of its batch. The bounds leave room for the overshoot of a bicubic resize.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from keras import ops

from keras_pscaps.backends import Tensor
from keras_pscaps.pixels import LARGEST_STANDARDISED, OVERSHOOT, UNIT_LIMIT

Statistics = Sequence[Sequence[float]]

_USUAL_STATISTICS = ((0.5,), (0.25,))
_MOMENTUM = 0.9
# Where fewer of the training images than this lay within 0 to 1, such an image is of that range.
_RARE = 0.02
_given_as_levels = ContextVar("given_as_levels", default=False)


@contextmanager
def given_as_levels() -> Iterator[None]:
    """Models called or traced inside take pixels as 0 to 255, however dark, as tiles need."""
    token = _given_as_levels.set(True)
    try:
        yield
    finally:
        _given_as_levels.reset(token)


def as_levels(
    images: Tensor, statistics: Statistics | None = None, seen: Tensor | None = None
) -> Tensor:
    """Float images (B, H, W, C) from 0 to 255. Those that already are stay exactly as they are.

    Args:
        images: From 0 to 255, from 0 to 1, from −1 to 1, or standardised.
        statistics: The mean and the deviation by which standardised pixels were probably made.
        seen: What `updated_range` has learnt, which then replaces that guess.
    """
    if _given_as_levels.get():
        return images

    def tensor(value: float | np.ndarray) -> Tensor:
        return ops.convert_to_tensor(value, images.dtype)

    mean, std = map(np.array, statistics or _USUAL_STATISTICS)
    low, high = _extremes(images)
    is_levels, is_unit = _is_levels(low, high), _is_unit(low, high)
    black = ops.where(_is_signed(low, high), tensor(-1.0), tensor(-mean / std))
    white = ops.where(_is_signed(low, high), tensor(1.0), tensor((1 - mean) / std))
    if seen is not None:
        is_new = seen[1] <= seen[0]
        black, white = ops.where(is_new, black, seen[0]), ops.where(is_new, white, seen[1])
        is_unit = ops.logical_and(is_unit, seen[2] < _RARE)
        # A bright standardised image has no negative value either, but it is not in whole numbers.
        is_likely = ops.logical_or(high > LARGEST_STANDARDISED, ops.floor(high) >= high)
        is_levels = ops.logical_and(is_levels, ops.logical_or(is_new, is_likely))
    black = ops.where(ops.logical_or(is_levels, is_unit), tensor(0.0), black)
    white = ops.where(is_levels, tensor(255.0), ops.where(is_unit, tensor(1.0), white))
    return (images - black) * (255 / (white - black))


def updated_range(seen: Tensor, images: Tensor) -> Tensor:
    """Learns from a training batch with negative pixels, and ignores any other.

    `seen` is (3, C) and starts as zeros: black, white, and the share of images within 0 to 1.
    """
    darkest, brightest = ops.min(images, axis=(0, 1, 2)), ops.max(images, axis=(0, 1, 2))
    low, high = ops.min(darkest), ops.max(brightest)
    ones = ops.ones_like(darkest)
    black = ops.where(_is_signed(low, high), -ones, darkest)
    # No deviation is above a half, so white lies at least 2 above black.
    white = ops.where(_is_signed(low, high), ones, ops.maximum(brightest, darkest + 2))
    share = ops.mean(ops.cast(_is_unit(*_extremes(images)), images.dtype))
    now = ops.stack([black, white, share * ones])
    moved = ops.where(seen[1] > seen[0], _MOMENTUM * seen + (1 - _MOMENTUM) * now, now)
    return ops.where(ops.logical_or(_is_levels(low, high), _is_unit(low, high)), seen, moved)


def unstandardised(images: Tensor, statistics: Statistics | None) -> Tensor:
    """Levels from what `PixelNormalization` gives or, without statistics, from what it takes."""
    if statistics is None:
        return as_levels(images)
    mean, std = (ops.convert_to_tensor(255 * np.array(x), images.dtype) for x in statistics)
    return images * std + mean


def _extremes(images: Tensor) -> tuple[Tensor, Tensor]:
    images = ops.stop_gradient(images)
    return ops.min(images, (1, 2, 3), keepdims=True), ops.max(images, (1, 2, 3), keepdims=True)


def _is_levels(low: Tensor, high: Tensor) -> Tensor:
    is_dark = ops.logical_and(low >= 0, high >= UNIT_LIMIT)
    return ops.logical_or(ops.maximum(high, -low) > LARGEST_STANDARDISED, is_dark)


def _is_unit(low: Tensor, high: Tensor) -> Tensor:
    return ops.logical_and(high < UNIT_LIMIT, low >= -OVERSHOOT * high)


def _is_signed(low: Tensor, high: Tensor) -> Tensor:
    return ops.maximum(high, -low) <= 1 + OVERSHOOT
