"""Checks on arrays of pixels that users hand over."""

from typing import Any

import numpy as np

from keras_pscaps.depth import to_8_bits
from keras_pscaps.errors import InputError

# How far past its range a bicubic or Lanczos resize takes an image, as a share of that range.
OVERSHOOT = 0.25
UNIT_LIMIT = 2
LARGEST_STANDARDISED = 32


def to_array(value: Any) -> np.ndarray:
    """An array from an array, a list or any backend's tensor."""
    return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)


def looks_unit_scaled(images: np.ndarray) -> bool:
    if images.dtype.kind != "f" or not images.size:
        return False
    return 0 < (high := images.max()) < UNIT_LIMIT and images.min() >= -OVERSHOOT * high


def black_and_white(images: np.ndarray) -> tuple[float, float]:
    """Where an array's range begins and ends. Standardised pixels are taken to span theirs."""
    if looks_unit_scaled(images):
        return 0, 1
    if images.dtype.kind != "f" or images.min(initial=0) >= 0:
        return 0, 255
    if (reach := np.abs(images).max()) > LARGEST_STANDARDISED:
        return 0, 255
    return (-1, 1) if reach <= 1 + OVERSHOOT else (float(images.min()), float(images.max()))


def as_image_batch(images: Any, channels: int | None = None) -> np.ndarray:
    """Returns (B, H, W, C), where (B, H, W) counts as grey unless it may be one colour image.

    Pixel values are left as they are, unless they have 16 bits.
    """
    array = to_array(images)
    received = array.shape
    if array.ndim == 3 and channels and len(array) == 3 and array.shape[-1] > 4:
        raise InputError(
            f"An array of shape {received} may be one image with its channels first. For that, "
            "pass np.moveaxis(image, 0, -1)[None]; for three grey images, pass images[..., None]."
        )
    if array.ndim == 3 and array.shape[-1] > (4 if channels else 0):
        array = array[..., None]
    if array.ndim != 4 or array.dtype.kind not in "uif" or 0 in array.shape[1:]:
        raise InputError(
            "Expected a batch of images, as numbers shaped (batch, height, width, channels). For "
            f"one image, pass image[None]. Received: {array.dtype} of shape {received}"
        )
    if channels is not None and array.shape[-1] != channels:
        raise InputError(
            f"The model takes images with {channels} channel(s), last. Convert the images, or "
            f"build a model with that `input_shape`. Received: shape {received}"
        )
    if array.dtype == np.uint16:
        return to_8_bits(array, "The images")
    return array
