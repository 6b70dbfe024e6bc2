"""The photos in whatever `detect` is given, one at a time."""

import io
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from PIL import Image

from keras_pscaps.data.decode import UnreadableImageError, open_image
from keras_pscaps.data.readers.image_files import find_files, report_unreadable
from keras_pscaps.errors import InputError
from keras_pscaps.pixels import to_array, to_uint8

Source = str | io.BytesIO | Image.Image


def each_photo(images: Any, skip_corrupt: bool) -> Iterator[tuple[str | None, Image.Image]]:
    """Each upright photo, after its file if it has one."""
    # An iterator may be a camera's, whose next frame must not be asked for early.
    for source, opening in _opened_ahead(photo_sources(images), not isinstance(images, Iterator)):
        try:
            yield source if isinstance(source, str) else None, opening.result()
        except UnreadableImageError as error:
            report_unreadable([str(error)], skip_corrupt)


def _opened_ahead(
    sources: Iterator[Source], ahead: int
) -> Iterator[tuple[Source, Future[Image.Image]]]:
    waiting: deque[tuple[Source, Future[Image.Image]]] = deque()
    with ThreadPoolExecutor(1) as pool:
        for source in sources:
            waiting.append((source, pool.submit(open_image, source)))
            if len(waiting) > ahead:
                yield waiting.popleft()
        yield from waiting


def photo_sources(images: Any) -> Iterator[Source]:
    if isinstance(images, str | os.PathLike):
        yield from find_files(images)
    elif isinstance(images, Image.Image):
        yield images
    elif isinstance(images, bytes | bytearray | memoryview):
        yield io.BytesIO(images)
    elif hasattr(images, "shape"):
        yield from _array_images(to_array(images))
    elif hasattr(images, "__iter__"):
        for item in images:
            yield from photo_sources(item)
    else:
        raise InputError(
            "Expected files, folders, bytes, PIL images or arrays to detect in. "
            f"Received: {type(images).__name__}"
        )


def _array_images(array: np.ndarray) -> Iterator[Image.Image]:
    if array.ndim == 2 or (array.ndim == 3 and array.shape[-1] > 4):
        array = array[..., None]
    if array.ndim not in (3, 4) or array.shape[-1] > 4 or 0 in array.shape[-3:]:
        raise InputError(
            "Expected an image shaped (height, width, channels), with the channels last, or a "
            f"batch of them. Received: shape {array.shape}"
        )
    for pixels in to_uint8(array.reshape(-1, *array.shape[-3:]), "The array"):
        yield Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
