"""The one image decoder, for training and prediction alike, and the two resizing rules."""

import io
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import IO, Any, Protocol, TypeAlias

import numpy as np
from PIL import Image, ImageOps

from keras_pscaps.data.pictures.kinds import (
    HEADER_BYTES,
    ImageTooLargeError,
    UnreadableImageError,
    UnsupportedImageError,
    format_of,
)
from keras_pscaps.data.pictures.kinds import SUFFIXES as SUFFIXES
from keras_pscaps.data.pictures.page import Bands, Page
from keras_pscaps.data.pictures.pillow import PillowPages, image_page
from keras_pscaps.depth import Extent, white_level
from keras_pscaps.errors import InputError
from keras_pscaps.files import PathLike

MAX_PIXELS = 80_000_000

ImageSource: TypeAlias = PathLike | bytes | IO[bytes]


class Pages(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, number: int) -> Page: ...


def name_of(source: ImageSource | Image.Image) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "The picture"


@contextmanager
def opened(source: ImageSource) -> Iterator[Pages]:
    """A file's pages. Whatever goes wrong inside becomes an `UnreadableImageError`."""
    name = name_of(source)
    file: Any = io.BytesIO(source) if isinstance(source, bytes) else source
    with _explained(name), nullcontext(file) if hasattr(file, "read") else open(file, "rb") as file:
        file.seek(0)
        format = format_of(file.read(HEADER_BYTES), name)
        file.seek(0)
        if format == "TIFF":
            from keras_pscaps.data.pictures.tiff import TiffPages

            yield TiffPages(file, name)
        else:
            yield PillowPages(file, name, format)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (UnreadableImageError, ImportError, MemoryError):
        raise
    except InputError as error:
        raise UnreadableImageError(str(error)) from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise _too_large(name) from error
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise UnreadableImageError(f"{name}: {error.strerror}.") from error
    except Image.UnidentifiedImageError as error:
        raise UnreadableImageError(f"{name}: corrupt or truncated.") from error
    except Exception as error:  # each decoder has errors of its own
        if isinstance(error, NotImplementedError) or str(error).lower().startswith("unsupported"):
            raise UnsupportedImageError.of(
                name, f"a rare variety of its format ({error})"
            ) from error
        raise UnreadableImageError(f"{name}: corrupt or truncated ({error}).") from error


def _too_large(name: str) -> ImageTooLargeError:
    return ImageTooLargeError(
        f"{name}: more than the limit of {MAX_PIXELS:,} pixels. Scale it down."
    )


def checked_page(pages: Pages, number: int = 0) -> Page:
    page = pages[number]
    if page.size[0] * page.size[1] > MAX_PIXELS:
        raise _too_large(page.name)
    return page


def page_count(source: ImageSource) -> int:
    """How many pages a TIFF has, or frames an animation."""
    with opened(source) as pages:
        return len(pages)


def peek_shape(source: ImageSource) -> tuple[int, int, int]:
    """The upright (height, width, channels), from the header."""
    with opened(source) as pages:
        page = checked_page(pages)
        return page.size[1], page.size[0], 1 if page.is_grey else 3


def whole_size(source: ImageSource) -> tuple[tuple[int, int], int]:
    """The upright (height, width) and the EXIF orientation, of a file that decodes to its end."""
    with opened(source) as pages:
        page = checked_page(pages)
        page.read(8)
        return page.size[::-1], page.orientation


def extents(pages: Iterable[Page]) -> Iterator[Extent]:
    """Of the deep ones among these pages. The others are not decoded."""
    for page in pages:
        if page.is_deep and isinstance(bands := page.read(1), Bands):
            extent = Extent.of(bands.colour)
            if np.isfinite(extent.peak):
                yield extent


def white_level_of(files: Iterable[ImageSource]) -> float | None:
    """The one white for a set's deep pictures, or None if it has none."""
    found: list[Extent] = []
    for file in files:
        # Whoever reads the set names its unreadable files.
        with suppress(UnreadableImageError), opened(file) as pages:
            found += extents([checked_page(pages)])
    return white_level(found)


class PictureSet:
    """Opens a set's files with one white level, which it measures when a deep one first needs it.

    `white` may be given, as a model remembers it. It stays None for a set of 8-bit files.
    """

    def __init__(self, files: Sequence[ImageSource], white: float | None = None) -> None:
        self.white, self._files, self._lock = white, files, threading.Lock()

    def open(self, file: ImageSource) -> Image.Image:
        with opened(file) as pages:
            page = checked_page(pages)
            with self._lock:
                if page.is_deep and self.white is None:
                    self.white = white_level_of(self._files)
            return page.image(self.white)


def open_image(
    source: ImageSource | Image.Image, white: float | None = None, page: int = 0, reduction: int = 1
) -> Image.Image:
    """Decodes to an upright 8-bit grey or RGB image. Transparent parts become white.

    Args:
        source: A file's path or content, or an image that Pillow has opened.
        white: The number that is white in a deep picture. By default its own values tell.
        page: Which page of the file, from 0.
        reduction: A JPEG may come out smaller by up to this factor, which is faster.
    """
    if isinstance(source, Image.Image):
        with _explained(name_of(source)):
            return _from_its_file(source, white) or image_page(source, name_of(source)).image(white)
    with opened(source) as pages:
        return checked_page(pages, page).image(white, reduction)


def _from_its_file(image: Any, white: float | None) -> Image.Image | None:
    """Pillow drops bits of deep colour, so an unchanged image of such a file is read from it."""
    if image.format not in ("PNG", "TIFF", "PPM") or image.mode.startswith(("I", "F")):
        return None
    is_unread = bool(image.tile) and image.fp is not None
    source = image.filename or (image.fp if is_unread else None)
    if source is None:
        return None
    with suppress(UnreadableImageError), opened(source) as pages:
        page = checked_page(pages, image.tell())
        if page.is_deep and (is_unread or _is_unchanged(image)):
            return page.image(white)
    return None


def _is_unchanged(image: Any) -> bool:
    with Image.open(image.filename) as again:
        again.seek(image.tell())
        return again.tobytes() == image.tobytes()


def to_pixels(image: Image.Image, channels: int) -> np.ndarray:
    if channels not in (1, 3):
        raise InputError(f"Image files give 1 or 3 channels, not {channels}. Pass arrays instead.")
    mode = "L" if channels == 1 else "RGB"
    return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))


def cover(image: Image.Image, shape: tuple[int, int, int]) -> np.ndarray:
    """The training rule: scale, keeping the aspect ratio, to cover `shape`; crop the centre."""
    height, width, channels = shape
    if image.size != (width, height):
        image = ImageOps.fit(image, (width, height), Image.Resampling.BILINEAR)
    return to_pixels(image, channels)


def rescale(image: Image.Image, size: tuple[int, int], channels: int) -> np.ndarray:
    """The prediction rule: the whole image at (height, width), with nothing cropped."""
    return to_pixels(image.resize(size[::-1], Image.Resampling.BILINEAR), channels)


def transparency_of(file: PathLike) -> Image.Image | None:
    """The upright alpha channel of a PNG or WebP file, or None if nothing in it is transparent."""
    with suppress(OSError), Image.open(file, formats=("PNG", "WEBP")) as image:
        if image.has_transparency_data:
            alpha = ImageOps.exif_transpose(image).convert("RGBA").getchannel("A")
            return alpha if np.asarray(alpha).min() < 128 else None
    return None
