"""Holding decoded images: in memory while they are few, and in a temporary file beyond that."""

import io
import os
import tempfile
import threading
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np

from keras_pscaps.errors import InputError

MEMORY_LIMIT_BYTES = 192 * 2**20


class DiskImages:
    """uint8 images of one shape in a file, indexed like an array by a list of rows.

    Rows are read, not memory-mapped, so the process stays small however many it has visited.
    """

    def __init__(self, file: IO[bytes], shape: tuple[int, ...]) -> None:
        self.shape = shape
        self._file = file
        self._lock = threading.Lock()
        weakref.finalize(self, file.close)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        images = np.empty((len(rows), *self.shape[1:]), np.uint8)
        with self._lock:
            for image, row in zip(images, rows.tolist(), strict=True):
                self._file.seek(row * image.nbytes)
                image.flat = np.frombuffer(self._file.read(image.nbytes), np.uint8)
        return images


class PhotoStore:
    """uint8 RGB photos of any sizes, of which any band of rows can be read."""

    def __init__(self, photos: Iterable[np.ndarray]) -> None:
        self.shapes: list[tuple[int, ...]] = []
        self._starts = [0]
        self._lock = threading.Lock()
        pending, file = bytearray(), None
        for photo in photos:
            self.shapes.append(photo.shape)
            self._starts.append(self._starts[-1] + photo.nbytes)
            pending += photo.tobytes()
            if len(pending) > MEMORY_LIMIT_BYTES:
                file = _spill(pending, file)
        self._file = io.BytesIO(pending) if file is None else _spill(pending, file)
        weakref.finalize(self, self._file.close)

    def rows(self, index: int, top: int, bottom: int) -> np.ndarray:
        _, width, channels = self.shapes[index]
        with self._lock:
            self._file.seek(self._starts[index] + top * width * channels)
            content = self._file.read((bottom - top) * width * channels)
        return np.frombuffer(content, np.uint8).reshape(-1, width, channels)


def cache_folder() -> Path:
    # Not the system's temporary folder, which is often held in memory.
    default = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")) / "keras_pscaps"
    return Path(os.environ.get("KERAS_PSCAPS_CACHE", default)).expanduser()


def collect_images(images: Iterable[np.ndarray]) -> np.ndarray | DiskImages:
    """Gathers a stream of uint8 images (H, W, C) of one shape."""
    pending, file, count = bytearray(), None, 0
    shape: tuple[int, ...] = (0, 0, 0)
    for image in images:
        if count and image.shape != shape:
            raise InputError(f"The images must have one size. Received: {shape} and {image.shape}")
        shape, count = image.shape, count + 1
        pending += image.tobytes()
        if len(pending) > MEMORY_LIMIT_BYTES:
            file = _spill(pending, file)
    if file is None:
        return np.frombuffer(pending, np.uint8).reshape(count, *shape)
    return DiskImages(_spill(pending, file), (count, *shape))


def _spill(pending: bytearray, file: IO[bytes] | None) -> IO[bytes]:
    try:
        if file is None:
            cache_folder().mkdir(parents=True, exist_ok=True)
            file = tempfile.TemporaryFile(dir=cache_folder())  # noqa: SIM115 - DiskImages closes it
        file.write(pending)
        file.flush()
    except OSError as error:
        raise InputError(
            f"The decoded images could not be written under {cache_folder()} ({error}). Set "
            "KERAS_PSCAPS_CACHE to a folder with room, or use a smaller image size."
        ) from error
    pending.clear()
    return file
