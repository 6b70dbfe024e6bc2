"""The one image decoder, for training and prediction alike, and the two resizing rules."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TypeAlias

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from keras_pscaps.data.pixels import to_uint8
from keras_pscaps.errors import InputError
from keras_pscaps.files import PathLike

MAX_PIXELS = 80_000_000
FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "PPM")
_GREY_MODES = ("1", "L", "LA", "La", "I", "F")
_ORIENTATION_TAG = 0x0112
_FIRST_SIDEWAYS_ORIENTATION = 5

ImageSource: TypeAlias = PathLike | IO[bytes]


class UnreadableImageError(InputError):
    """A file that is missing, corrupt, truncated, too large, or not an image."""


@contextmanager
def _opened(source: ImageSource) -> Iterator[Image.Image]:
    too_large = f"{source}: more than the limit of {MAX_PIXELS:,} pixels. Scale it down."
    try:
        with Image.open(source, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise UnreadableImageError(too_large)
            yield image
    except UnreadableImageError:
        raise
    except InputError as error:
        raise UnreadableImageError(str(error)) from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UnreadableImageError(too_large) from error
    except UnidentifiedImageError as error:
        raise UnreadableImageError(
            f"{source}: corrupt, or not a JPEG, PNG, WebP, BMP, TIFF, GIF or PPM image."
        ) from error
    except (FileNotFoundError, PermissionError) as error:
        raise UnreadableImageError(f"{source}: {error.strerror}.") from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise UnreadableImageError(f"{source}: corrupt or truncated ({error}).") from error


def _is_grey(image: Image.Image) -> bool:
    return image.mode.split(";")[0] in _GREY_MODES


def peek_shape(source: ImageSource) -> tuple[int, int, int]:
    """The upright (height, width, channels), from the header where the format allows."""
    with _opened(source) as image:
        width, height = image.size
        # Pillow's TIFF reader already reports the upright size.
        if "exif" in image.info and image.format != "TIFF":
            orientation = image.getexif().get(_ORIENTATION_TAG, 1)
            if _FIRST_SIDEWAYS_ORIENTATION <= orientation <= 8:
                width, height = height, width
        return height, width, 1 if _is_grey(image) else 3


def open_image(source: ImageSource) -> Image.Image:
    """Decodes to an upright 8-bit grey or RGB image. Transparent parts become white."""
    with _opened(source) as file:
        image = ImageOps.exif_transpose(file)
        mode = "L" if _is_grey(image) else "RGB"
        if image.mode.startswith(("I", "F")):
            pixels = np.asarray(image)
            if image.mode == "I" and pixels.min() >= 0 and 255 < pixels.max() < 2**16:
                pixels = pixels.astype(np.uint16)
            return Image.fromarray(to_uint8(pixels, str(source)))
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return image if image.mode == mode else image.convert(mode)


def to_pixels(image: Image.Image, channels: int) -> np.ndarray:
    if channels not in (1, 3):
        raise InputError(f"Image files give 1 or 3 channels, not {channels}. Pass arrays instead.")
    return np.atleast_3d(np.asarray(image.convert("L" if channels == 1 else "RGB")))


def cover(image: Image.Image, shape: tuple[int, int, int]) -> np.ndarray:
    """The training rule: scale, keeping the aspect ratio, to cover `shape`; crop the centre."""
    height, width, channels = shape
    if image.size != (width, height):
        image = ImageOps.fit(image, (width, height), Image.Resampling.BILINEAR)
    return to_pixels(image, channels)


def rescale(image: Image.Image, size: tuple[int, int], channels: int) -> np.ndarray:
    """The prediction rule: the whole image at (height, width), with nothing cropped."""
    return to_pixels(image.resize(size[::-1], Image.Resampling.BILINEAR), channels)
