"""Listing image files, and decoding labelled ones into splits."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from keras_pscaps.data.decode import UnreadableImageError, cover, open_image, peek_shape
from keras_pscaps.data.image_data import ImageData
from keras_pscaps.data.readers.common import ReadOptions, sorted_names
from keras_pscaps.data.split import Split
from keras_pscaps.data.store import collect_images
from keras_pscaps.errors import InputError
from keras_pscaps.files import PathLike

# The last three cannot be decoded. They are listed so that they are reported, not passed over.
IMAGE_SUFFIXES = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".ppm",
    ".pgm", ".heic", ".heif", ".avif",
)  # fmt: skip
_SYSTEM_NAMES = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "__pycache__", "$recycle.bin"}
_FILES_NAMED_IN_MESSAGES = 20
# Below this file size, handing a file to a thread costs more than decoding it.
_THREADED_BYTES = 32_000

T = TypeVar("T")


def visible_entries(folder: PathLike) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        kept = [e for e in entries if e.name[0] != "." and e.name.lower() not in _SYSTEM_NAMES]
    return sorted(kept, key=lambda entry: entry.name)


def list_images(folder: PathLike, ancestors: frozenset[str] = frozenset()) -> Iterator[str]:
    """Every image under a folder, in a fixed order. An unknown extension is judged by content."""
    real = os.path.realpath(folder)
    if real in ancestors:  # a link that loops
        return
    for entry in visible_entries(folder):
        if entry.is_dir():
            yield from list_images(entry.path, ancestors | {real})
        elif entry.name.lower().endswith(IMAGE_SUFFIXES):
            yield entry.path
        elif entry.is_file():
            with suppress(UnreadableImageError):
                peek_shape(entry.path)
                yield entry.path


def read_labelled(files: dict[str, list[tuple[str, str]]], options: ReadOptions) -> ImageData:
    """Decodes each split's (path, class name) list once, so a bad file is found before training."""
    class_names = sorted_names(name for rows in files.values() for _, name in rows)
    numbers = {name: number for number, name in enumerate(class_names)}
    paths = [path for rows in files.values() for path, _ in rows]
    shape = options.common_shape(
        found for found in _attempt(peek_shape, paths, "Measuring") if isinstance(found, tuple)
    )
    problems: list[str] = []

    def decode(rows: list[tuple[str, str]], labels: list[int]) -> Iterator[np.ndarray]:
        results = _attempt(lambda p: cover(open_image(p), shape), [p for p, _ in rows], "Reading")
        for result, (_, name) in zip(results, rows, strict=True):
            if isinstance(result, UnreadableImageError):
                problems.append(str(result))
            else:
                labels.append(numbers[name])
                yield result

    splits = {}
    for split, rows in files.items():
        labels: list[int] = []
        images = collect_images(decode(rows, labels))
        if labels:
            splits[split] = Split(images, np.array(labels, np.int64))
    report_unreadable(problems, options.skip_corrupt)
    readable = {label for split in splits.values() for label in np.unique(split.labels)}
    if empty := [name for name in class_names if numbers[name] not in readable]:
        raise InputError(f"No image of the classes {empty} can be read. Replace or remove them.")
    return ImageData(class_names, splits)


def report_unreadable(problems: list[str], skip: bool) -> None:
    if not problems:
        return
    listing = "".join(f"\n  {problem}" for problem in problems[:_FILES_NAMED_IN_MESSAGES])
    if len(problems) > _FILES_NAMED_IN_MESSAGES:
        listing += f"\n  and {len(problems) - _FILES_NAMED_IN_MESSAGES} more"
    if not skip:
        raise UnreadableImageError(
            f"{len(problems)} file(s) cannot be read. Replace them, or leave them out with "
            f"--skip-corrupt (`skip_corrupt=True`):{listing}"
        )
    warnings.warn(f"Skipped {len(problems)} unreadable file(s):{listing}", stacklevel=2)


def _attempt(
    read: Callable[[str], T], paths: Sequence[str], activity: str
) -> Iterator[T | UnreadableImageError]:
    def attempt(path: str) -> T | UnreadableImageError:
        try:
            return read(path)
        except UnreadableImageError as error:
            return error

    progress = tqdm(
        total=len(paths), desc=activity, unit="file", delay=2, leave=False, disable=None
    )
    with progress, ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        for start in range(0, len(paths), 64):
            run = paths[start : start + 64]
            large = os.path.isfile(run[0]) and os.path.getsize(run[0]) > _THREADED_BYTES
            yield from pool.map(attempt, run) if large else map(attempt, run)
            progress.update(len(run))
