"""The pictures in an array that a user hands over."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from keras_pscaps.data.pictures.page import Bands
from keras_pscaps.depth import DARKEST_PEAK, Extent, is_opacity, white_level
from keras_pscaps.errors import InputError

_MOST_CHANNELS = 4


def array_images(array: np.ndarray, white: float | None) -> Iterator[Image.Image]:
    """From one picture or a batch, with the channels last. `white` is that of a model's files."""
    batch = _as_batch(array)
    has_opacity = batch.shape[-1] in (2, 4)
    if has_opacity and not is_opacity(batch[..., -1]):
        raise InputError(
            f"The last of this array's {batch.shape[-1]} channels is nowhere opaque at any depth "
            "of bits, so it is not transparency. Pass only the grey or the RGB bands, as in "
            "`image[..., :3]`."
        )
    if batch.dtype.kind in "uif" and batch.dtype != np.uint8:
        extent = Extent.of(batch[..., :-1] if has_opacity else batch)
        own = white_level([extent]) or 1
        # Arithmetic leaves 8-bit pixels in wider types, which says nothing of a camera's depth.
        if white is None or not (own > 255 or batch.dtype.str[1:] in ("u2", "i2")):
            white = own if len(batch) > 1 and extent.peak >= DARKEST_PEAK else None
    for pixels in batch:
        yield Bands.of(pixels).image("The array", white)


def _as_batch(array: np.ndarray) -> np.ndarray:
    shape = array.shape
    if array.ndim == 2 or (array.ndim == 3 and shape[0] == 1 and shape[2] > _MOST_CHANNELS):
        array = array[..., None]
    if array.ndim == 3 and array.shape[2] > _MOST_CHANNELS:
        raise InputError(
            f"An array shaped {shape} may be one picture with its channels first, one with many "
            "bands, or a batch of grey ones. Pass `np.moveaxis(image, 0, -1)`, `image[..., :3]` "
            "or `images[..., None]` to say which."
        )
    if array.ndim not in (3, 4) or array.shape[-1] > _MOST_CHANNELS or 0 in array.shape[-3:]:
        raise InputError(
            "Expected an image shaped (height, width, channels), with the channels last, or a "
            f"batch of them. Received: shape {shape}"
        )
    return array.reshape(-1, *array.shape[-3:])
