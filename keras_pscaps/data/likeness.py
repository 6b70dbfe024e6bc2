"""Telling from image files which are copies of one another, and which are frames of one clip."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from keras_pscaps.data.decode import UnreadableImageError, open_image, peek_shape
from keras_pscaps.data.readers.image_files import attempt_each
from keras_pscaps.data.readers.tree import split_named

Pair: TypeAlias = tuple[int, int]

# Likely copies are found from tiny glimpses, and each pair is then compared in some detail.
_GLIMPSE_SIDE, _GLIMPSE_LEVELS, _LIKELY_COPIES = 16, 6, 3
_DETAIL_SIDE, _DETAIL_LEVELS, _DETAIL_SHARE = 160, 20, 0.15
_FEWEST_TO_SEE_MOTION = 6
_ROBOFLOW_ENDING = re.compile(r"_[a-zA-Z]{3,4}\.rf\.[0-9a-zA-Z]{20,}$")
_NUMBERED = re.compile(r"(.*?)([0-9]+)([^0-9]*)", re.DOTALL)
_BEFORE_A_FRAMES_NUMBER = re.compile(
    r"(?i)(?:(?P<frame>frame)|[._-](?:mp4|mov|avi|mkv|webm)|(?:clip|video|vid)[ _-]?\w+[_-])"
    r"[ _-]?f?$"
)


def copies_and_clips(files: Sequence[str]) -> tuple[list[Pair], list[np.ndarray]]:
    """Pairs of rows that show the same picture, and each clip's rows in the order of time."""
    blank = np.zeros((_GLIMPSE_SIDE, _GLIMPSE_SIDE), np.uint8)
    found = attempt_each(_glimpse, files, "Comparing")
    glimpses = np.array([one if isinstance(one, np.ndarray) else blank for one in found], np.uint8)
    pairs = [*_same_pictures(files, glimpses), *_same_originals(files)] if len(files) > 1 else []
    return pairs, list(_clips(files, glimpses))


def _grey(file: str) -> Image.Image:
    reduction = max(1, min(peek_shape(file)[:2]) // (2 * _DETAIL_SIDE))
    return open_image(file, reduction=reduction).convert("L")


def _shrunk(image: Image.Image, side: int) -> np.ndarray:
    return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR))


def _glimpse(file: str) -> np.ndarray | None:
    if not os.path.isfile(file):
        return None
    status = os.stat(file)
    return _glimpse_of_version(os.path.abspath(file), status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=50_000)
def _glimpse_of_version(file: str, *version: int) -> np.ndarray:
    return _shrunk(_grey(file), _GLIMPSE_SIDE)


def _same_pictures(files: Sequence[str], glimpses: np.ndarray) -> Iterator[Pair]:
    count, cell = len(files), _GLIMPSE_SIDE // 4
    coarse = glimpses.reshape(count, 4, cell, 4, cell).mean(axis=(2, 4)).reshape(count, -1)
    _, nearest = KDTree(coarse).query(
        coarse, _LIKELY_COPIES + 1, p=np.inf, distance_upper_bound=_GLIMPSE_LEVELS
    )
    likely = {(min(a, b), max(a, b)) for a, row in enumerate(nearest.tolist()) for b in row}
    grey = lru_cache(maxsize=8)(_grey)
    for first, second in sorted(pair for pair in likely if pair[0] < pair[1] < count):
        if np.abs(glimpses[first].astype(int) - glimpses[second]).max() <= _GLIMPSE_LEVELS:
            with suppress(UnreadableImageError):
                if _look_the_same(grey(files[first]), grey(files[second])):
                    yield first, second


def _look_the_same(first: Image.Image, second: Image.Image) -> bool:
    """No place differs by much, so a small object that has moved makes another picture."""
    shortest = min(*first.size, *second.size)
    side = min(_DETAIL_SIDE, max(shortest // 2, min(shortest, 2 * _GLIMPSE_SIDE)))
    one, other = (_shrunk(image, side).astype(float) for image in (first, second))
    change = np.abs(one - other)
    return change.max() <= _DETAIL_LEVELS and change.mean() <= _DETAIL_SHARE * one.std()


def _same_originals(files: Sequence[str]) -> Iterator[Pair]:
    """Roboflow's augmented versions of a photo keep its name before their own ending."""
    first: dict[tuple[Path, str], int] = {}
    for row, path in enumerate(map(Path, files)):
        if ending := _ROBOFLOW_ENDING.search(path.stem):
            yield first.setdefault((path.parent, path.stem[: ending.start()]), row), row


def _clips(files: Sequence[str], glimpses: np.ndarray) -> Iterator[np.ndarray]:
    """Numbered files are a clip if their names say so, or if their pictures change smoothly."""
    for before, folder, rows in _numbered_runs(files):
        named = _BEFORE_A_FRAMES_NUMBER.search(before)
        # In a class of picture frames, frame_1.jpg is a photo.
        is_class = folder.name.lower() == before.lower().strip(" _-")
        if (named and not is_class and len(rows) > 1) or _changes_smoothly(glimpses[rows]):
            yield rows


def _numbered_runs(files: Sequence[str]) -> Iterator[tuple[str, Path, np.ndarray]]:
    """Files whose names differ by a number, even if they were dealt out to the splits' folders."""
    runs: dict[tuple[object, str, str], dict[Path, list[Pair]]] = defaultdict(dict)
    place = lru_cache(lambda folder: tuple(p for p in folder.parts if not split_named(p)))
    for row, path in enumerate(Path(os.path.abspath(file)) for file in files):
        if name := _NUMBERED.fullmatch(_ROBOFLOW_ENDING.sub("", path.stem)):
            folders = runs[place(path.parent), name[1], name[3]]
            folders.setdefault(path.parent, []).append((int(name[2]), row))
    for (_, before, _), folders in runs.items():
        numbers = [{number for number, _ in own} for own in folders.values()]
        repeated = sum(map(len, numbers)) - len(set().union(*numbers))
        together = {min(folders): [pair for own in folders.values() for pair in own]}
        are_one_run = repeated <= min(map(len, numbers)) / 2
        for folder, own in (together if are_one_run else folders).items():
            yield before, folder, np.array([row for _, row in sorted(own)])


def _changes_smoothly(glimpses: np.ndarray) -> bool:
    """In a clip, two steps change more than either of them. Among photos they do not."""
    if len(glimpses) < _FEWEST_TO_SEE_MOTION:
        return False
    pixels = glimpses.reshape(len(glimpses), -1).astype(np.float32)
    one, two = (np.linalg.norm(pixels[steps:] - pixels[:-steps], axis=1) for steps in (1, 2))
    grows = two > 1.15 * np.maximum(one[1:], one[:-1])
    # A few photos may do so by chance, so a short run has to be clearer.
    return bool(grows.mean() > min(0.9, 0.5 + 2 / len(grows)))
