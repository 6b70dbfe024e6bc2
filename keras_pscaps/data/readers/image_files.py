"""Listing image files, and decoding labelled ones into splits."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from keras_pscaps.data.account import Account
from keras_pscaps.data.decode import (
    SUFFIXES,
    PictureSet,
    UnreadableImageError,
    UnsupportedImageError,
    cover,
    page_count,
    peek_shape,
)
from keras_pscaps.data.image_data import ImageData
from keras_pscaps.data.readers.common import ReadOptions, sorted_names
from keras_pscaps.data.split import Split
from keras_pscaps.data.store import collect_images
from keras_pscaps.errors import InputError, listing
from keras_pscaps.files import PathLike
from keras_pscaps.machine import usable_cores
from keras_pscaps.owned import PICTURE_MARK, is_run_output

IMAGE_SUFFIXES = SUFFIXES
_DEVELOPED_SUFFIXES = (".jpg", ".jpeg", ".heic", ".png")
_PAGED_SUFFIXES = (".tif", ".tiff", ".gif", ".webp")
SAVED_MARK = "Model-labelled by keras_pscaps"
_SYSTEM_NAMES = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "__pycache__", "$recycle.bin"}
# Below this file size, handing a file to a thread costs more than decoding it.
_THREADED_BYTES = 32_000

T = TypeVar("T")


def visible_entries(folder: PathLike) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        kept = [e for e in entries if e.name[0] != "." and e.name.lower() not in _SYSTEM_NAMES]
    kept = [entry for entry in kept if not (entry.is_dir() and is_run_output(Path(entry.path)))]
    return sorted(kept, key=lambda entry: entry.name)


def list_files(
    folder: PathLike,
    leave_out: Callable[[Path], bool] = lambda _: False,
    ancestors: frozenset[str] = frozenset(),
) -> Iterator[str]:
    """Every file under a folder, in a fixed order, but for hidden ones and the system's own."""
    real = os.path.realpath(folder)
    if real in ancestors:  # a link that loops
        return
    for entry in visible_entries(folder):
        if not entry.is_dir():
            yield entry.path
        elif not leave_out(Path(entry.path)):
            yield from list_files(entry.path, leave_out, ancestors | {real})


def list_images(folder: PathLike) -> Iterator[str]:
    """Every image under a folder, but for the pictures and copies that this package saved."""
    files = list_files(folder, leave_out=is_saved_annotations)
    return (file for file in files if is_image(file) and not is_own_picture(file))


def is_image(file: PathLike) -> bool:
    """An extension that is no image's and no text's is judged by the content."""
    name = os.fspath(file).lower()
    if name.endswith(IMAGE_SUFFIXES):
        return name.endswith(_DEVELOPED_SUFFIXES) or not _is_raw_twin(Path(file))
    if not name.endswith((".txt", ".xml", ".json")) and os.path.isfile(file):
        with suppress(UnreadableImageError):
            return bool(peek_shape(file))
    return False


def _is_raw_twin(file: Path) -> bool:
    """A camera may save a raw file beside each JPEG, which is then no reason to stop."""
    suffixes = (*_DEVELOPED_SUFFIXES, *map(str.upper, _DEVELOPED_SUFFIXES))
    if not any(os.path.isfile(file.with_suffix(suffix)) for suffix in suffixes):
        return False
    try:
        peek_shape(file)
    except UnreadableImageError as error:
        return isinstance(error, UnsupportedImageError)
    return False


def is_own_picture(file: PathLike) -> bool:
    return os.fspath(file).lower().endswith(".png") and _starts_with_mark(file, PICTURE_MARK)


def is_saved_annotations(folder: Path) -> bool:
    """Whether `save_annotations` wrote this folder."""
    if not (folder / "images").is_dir():
        return False
    files = [folder / "annotations.json", folder / "data.yaml"]
    files += islice(folder.glob("Annotations/*.xml"), 1)
    return any(_starts_with_mark(file, SAVED_MARK) for file in files)


def _starts_with_mark(file: PathLike, mark: str) -> bool:
    with suppress(OSError), open(file, "rb") as opened:
        return mark.encode() in opened.read(1024)
    return False


def find_files(paths: PathLike | Iterable[PathLike]) -> list[str]:
    """The files that a user named, with each folder replaced by its images."""
    files: list[str] = []
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        if not os.path.exists(path):
            raise InputError(f"There is no file or folder {os.fspath(path)}.")
        found = list(list_images(path)) if os.path.isdir(path) else [os.fspath(path)]
        if not found:
            raise InputError(f"The folder {os.fspath(path)} holds no image.")
        files += found
    return files


def read_labelled(
    files: dict[str, list[tuple[str, str]]], options: ReadOptions, account: Account
) -> ImageData:
    """Decodes each split's (path, class name) list once, so a bad file is found before training."""
    class_names = sorted_names(name for rows in files.values() for _, name in rows)
    numbers = {name: number for number, name in enumerate(class_names)}
    paths = [path for rows in files.values() for path, _ in rows]
    shape = options.common_shape(
        found for found in attempt_each(peek_shape, paths, "Measuring") if isinstance(found, tuple)
    )

    pictures = PictureSet(paths, options.white_level)

    def decode(rows: list[tuple[str, str]], kept: list[tuple[str, str]]) -> Iterator[np.ndarray]:
        results = attempt_each(
            lambda p: cover(pictures.open(p), shape), [p for p, _ in rows], "Reading"
        )
        for result, row in zip(results, rows, strict=True):
            if isinstance(result, UnreadableImageError):
                account.skip(str(result), Path(row[0]))
            else:
                account.photos.add(Path(row[0]))
                kept.append(row)
                yield result

    splits = {}
    for split, rows in files.items():
        kept: list[tuple[str, str]] = []
        images = collect_images(decode(rows, kept))
        if kept:
            labels = np.array([numbers[name] for _, name in kept], np.int64)
            splits[split] = Split(images, labels, files=np.array([p for p, _ in kept], object))
    report_unreadable(account.skipped, options.skip_corrupt)
    note_later_pages(account)
    readable = {label for split in splits.values() for label in np.unique(split.labels)}
    if empty := [name for name in class_names if numbers[name] not in readable]:
        raise InputError(f"No image of the classes {empty} can be read. Replace or remove them.")
    return ImageData(class_names, splits, account=account, white_level=pictures.white)


def note_later_pages(account: Account) -> None:
    for file in sorted(file for file in account.photos if file.suffix.lower() in _PAGED_SUFFIXES):
        if page_count(file) > 1:
            account.note(file, "file(s) of several pages or frames, for the first one alone")


def report_unreadable(problems: list[str], skip: bool) -> None:
    if not problems:
        return
    if not skip:
        raise UnreadableImageError(
            f"{len(problems)} file(s) cannot be read. Replace them, or leave them out with "
            f"--skip-corrupt (`skip_corrupt=True`):{listing(problems)}"
        )
    warnings.warn(f"Skipped {len(problems)} unreadable file(s):{listing(problems)}", stacklevel=2)


def attempt_each(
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
    with progress, ThreadPoolExecutor(min(8, usable_cores())) as pool:
        for start in range(0, len(paths), 64):
            run = paths[start : start + 64]
            large = os.path.isfile(run[0]) and os.path.getsize(run[0]) > _THREADED_BYTES
            yield from pool.map(attempt, run) if large else map(attempt, run)
            progress.update(len(run))
