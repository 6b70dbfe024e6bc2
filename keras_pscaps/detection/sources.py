"""The photos in whatever `detect` is given, one at a time."""

import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np
from PIL import Image

from keras_pscaps.data import decode
from keras_pscaps.data.pictures.arrays import array_images
from keras_pscaps.data.readers.image_files import find_files
from keras_pscaps.depth import white_level
from keras_pscaps.errors import InputError
from keras_pscaps.pixels import to_array

Source: TypeAlias = str | bytes | Image.Image
Size: TypeAlias = tuple[int, int]
T = TypeVar("T")

# Decoding a smaller JPEG at a part of its size would gain little.
_LARGE_PHOTO = 500_000
_MOST_REDUCTION = 8


@dataclass
class Picture:
    """One upright photo or page. A large JPEG is decoded no finer than the search has needed.

    Attributes:
        name: What messages call it.
        file: Its path, if it has one.
        page: Its number in a file of several pages.
        size: Its own (width, height).
        whole: The picture at that size, or a function that reads it.
    """

    name: str
    file: str | None
    page: int | None
    size: Size
    whole: Image.Image | Callable[..., Image.Image]
    _held: Image.Image

    def at(self, scale: float) -> Image.Image:
        """The picture at no less than this factor on its size, or else whole."""
        if self._held.size != self.size and self._held.width < round(scale * self.size[0]):
            assert callable(self.whole)
            self._held = self.whole(reduction=_reduction(self.size, scale))
        return self._held


def _reduction(size: Size, scale: float) -> int:
    if math.prod(size) < _LARGE_PHOTO or scale > 1 / 2:
        return 1
    return min(2 ** int(-math.log2(scale)), _MOST_REDUCTION)


def each_picture(
    images: Any, white: float | None, first_scale: Callable[[Size], float], every_page: bool = True
) -> Iterator[Picture | decode.UnreadableImageError]:
    """Each picture, decoded for the scale that suits its size, or why it cannot be read."""

    def read() -> Iterator[Picture | decode.UnreadableImageError]:
        for source in photo_sources(images, white):
            try:
                yield from _pictures(source, white, first_scale, every_page)
            except decode.UnreadableImageError as error:
                yield error

    # An iterator may be a camera's, whose next frame must not be asked for early.
    return read() if isinstance(images, Iterator) or _is_one(images) else _one_ahead(read())


def _is_one(images: Any) -> bool:
    """One photo has nothing to read ahead, and starting a thread would add a twentieth."""
    if isinstance(images, str | os.PathLike):
        return os.path.isfile(images)
    return isinstance(images, bytes | Image.Image)


def _pictures(
    source: Source, white: float | None, first_scale: Callable[[Size], float], every_page: bool
) -> Iterator[Picture]:
    if isinstance(source, Image.Image):
        image = decode.open_image(source, white)
        yield Picture(decode.name_of(source), None, None, image.size, image, image)
        return
    file = source if isinstance(source, str) else None
    with decode.opened(source) as pages:
        numbers = range(len(pages) if every_page else 1)
        if len(numbers) > 1 and white is None:
            white = white_level(decode.extents(decode.checked_page(pages, n) for n in numbers))
        for number in numbers:
            page = decode.checked_page(pages, number)
            whole = partial(decode.open_image, source, white, number)
            held = page.image(white, _reduction(page.size, first_scale(page.size)))
            place = number if len(numbers) > 1 else None
            yield Picture(page.name, file, place, page.size, whole, held)


def _one_ahead(items: Iterator[T]) -> Iterator[T]:
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def photo_sources(images: Any, white: float | None = None) -> Iterator[Source]:
    if isinstance(images, str | os.PathLike):
        yield from find_files(images)
    elif isinstance(images, Image.Image):
        yield images
    elif isinstance(images, bytes | bytearray | memoryview):
        yield bytes(images)
    elif hasattr(images, "read") and isinstance(images.read(0), bytes):
        if images.seekable():
            images.seek(0)
        yield images.read()
    elif hasattr(images, "shape"):
        array = to_array(images)
        if array.dtype.kind in "OSU":
            # Paths or files' contents, as a table's column or a tensor holds them.
            yield from photo_sources(np.ravel(array).tolist(), white)
        else:
            yield from array_images(array, white)
    elif hasattr(images, "__iter__") and not hasattr(images, "read"):
        for item in images:
            yield from photo_sources(item, white)
    else:
        raise InputError(
            "Expected files, folders, bytes, PIL images or arrays to detect in. "
            f"Received: {type(images).__name__}"
        )
