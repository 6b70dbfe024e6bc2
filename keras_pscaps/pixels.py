"""Checks on arrays of pixels that users hand over."""

import warnings
from typing import Any

import numpy as np

from keras_pscaps.errors import InputError

BIT_DEPTHS = (8, 10, 12, 14, 16)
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
        return to_uint8(array, "The images")
    return array


def to_uint8(images: np.ndarray, origin: str) -> np.ndarray:
    """Converts stored pixels of any numeric type to the range 0 to 255."""
    if images.dtype == np.uint8:
        return images
    if images.dtype.kind not in "buif":
        raise InputError(f"{origin} must hold numbers. Received: {images.dtype}")
    if images.dtype.kind == "b":
        return images.astype(np.uint8) * 255
    if looks_unit_scaled(images):
        images = np.clip(images, 0, 1) * 255.0
    elif images.dtype.kind == "u" and images.dtype.itemsize == 2:
        images = images * np.float32(255 / _white_level(images))
        return np.rint(images).astype(np.uint8)
    margin = 255 * OVERSHOOT * (images.dtype.kind == "f")
    is_standardised = black_and_white(images)[0] < 0
    if is_standardised or not ((images >= -margin) & (images <= 255 + margin)).all():
        raise InputError(
            f"{origin} must hold pixels from 0 to 255 or from 0 to 1, not normalised ones. "
            f"Received: values from {images.min()} to {images.max()}"
        )
    return np.rint(np.clip(images, 0, 255)).astype(np.uint8)


def _white_level(images: np.ndarray) -> int:
    """Cameras put 10, 12 or 14 bits into 16 without saying so; only the values can tell."""
    bits = next(bits for bits in BIT_DEPTHS if images.max(initial=0) < 2**bits)
    # A dark picture that was widened from 8 bits does use the whole range.
    if bits == 16 or not (images % 257).any() or not (images % 256).any():
        return 2**16 - 1
    if bits > 8:
        warnings.warn(
            f"Some 16-bit pixels use only {bits} bits, so {2**bits - 1} is taken as white. If "
            "those pictures are meant to be dark, convert them to 8 bits first.",
            stacklevel=2,
        )
    return 2**bits - 1
