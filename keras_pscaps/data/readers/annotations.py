"""What the readers of boxes share: their result, and the checks that make `BoxData` of it."""

import operator
import os
import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_pscaps.data import boxes
from keras_pscaps.data.box_data import BoxData, Photo
from keras_pscaps.data.decode import UnreadableImageError, whole_size
from keras_pscaps.data.image_data import SPLITS
from keras_pscaps.data.readers.common import SPLIT_ALIASES, class_name, sorted_names
from keras_pscaps.data.readers.image_files import IMAGE_SUFFIXES, attempt_each, list_files
from keras_pscaps.errors import InputError, listing

_FEW_PROBLEMS = 10
_FEW_PROBLEMS_SHARE = 0.1
_LEAST_SHARE_INSIDE = 0.1


class Row(NamedTuple):
    """One object as its file gives it. `where` names that file and the line."""

    where: str
    name: str
    box: tuple[float, ...]
    difficult: bool = False
    crowd: bool = False


class Entry(NamedTuple):
    """One photo's objects.

    Attributes:
        stated_size: The (height, width) that the boxes were drawn on, if the file says.
        in_shares: The boxes are shares of the photo's sides, not pixels.
    """

    split: str
    photo: Path
    rows: list[Row]
    stated_size: tuple[float, float] | None = None
    in_shares: bool = False


@dataclass
class Annotations:
    """What a reader found. Without `class_names`, the classes are those that the rows name."""

    class_names: list[str] | None = None
    entries: list[Entry] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


class Tree:
    """The files under a data set's folder, and the photo that an annotation means by a name."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.files = [Path(file) for file in list_files(root)]

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [file for file in self.files if file.suffix.lower() in suffixes]

    @cached_property
    def photos(self) -> list[Path]:
        return self.with_suffix(*IMAGE_SUFFIXES)

    @cached_property
    def _photos_by_stem(self) -> dict[str, list[Path]]:
        by_stem = defaultdict(list)
        for photo in self.photos:
            by_stem[_folded(photo.stem)].append(photo)
        return by_stem

    def split_of(self, file: Path) -> str | None:
        """The split that the folders above a file name, as `train2017` and `images/val` do."""
        folders = Path(os.path.relpath(file.parent, self.root)).parts
        return next(filter(None, map(split_named, reversed(folders))), None)

    def find_photo(self, name: str, near: Path, split: str | None = None) -> Path | None:
        """Of the photos with that stem, the closest to the name and to the file `near`."""
        wanted = Path(name.replace("\\", "/"))
        if os.path.isfile(near.parent / wanted):
            return near.parent / wanted
        stem = wanted.stem if wanted.suffix.lower() in IMAGE_SUFFIXES else wanted.name

        def closeness(photo: Path) -> tuple[int, ...]:
            return (
                _shared(photo.parts[-2::-1], wanted.parts[-2::-1]),
                _shared(photo.parts[:-1], near.parts[:-1]),
                self.split_of(photo) == split,
                _shared(photo.parts[-2::-1], near.parts[-2::-1]),
                photo.name == wanted.name,
                # Pascal VOC keeps masks of the same names in other folders.
                "images" in photo.parent.name.lower(),
            )

        candidates = self._photos_by_stem.get(_folded(stem), [])
        # Another split's photo of the same name is another photo.
        candidates = [p for p in candidates if not split or self.split_of(p) in (split, None)]
        return max(candidates, key=closeness, default=None)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _shared(first: Iterable[str], second: Iterable[str]) -> int:
    return sum(takewhile(bool, map(operator.eq, first, second)))


def split_named(name: str) -> str | None:
    words = re.findall("[a-z]+", name.lower())
    return next((SPLIT_ALIASES[word] for word in words if word in SPLIT_ALIASES), None)


def number(value: object) -> float:
    """NaN for what is no number, so that the box is reported with the others that are wrong."""
    try:
        return float(str(value).replace(",", "."))
    except ValueError:
        return float("nan")


def checked(found: Annotations, source: Path, skip_any: bool) -> BoxData:
    """Measures every photo, and leaves out and reports what cannot be right."""
    rows = [row for entry in found.entries for row in entry.rows]
    names = found.class_names or sorted_names(class_name(row.name) for row in rows if row.name)
    names = list(dict.fromkeys(map(class_name, filter(None, names))))
    numbers = {name: number for number, name in enumerate(names)}
    problems, resized = list(found.problems), []
    splits: dict[str, dict[str, Photo]] = {name: {} for name in SPLITS}
    files = [os.path.normpath(entry.photo) for entry in found.entries]
    sizes = attempt_each(whole_size, files, "Checking")
    for entry, file, measured in zip(found.entries, files, sizes, strict=True):
        if isinstance(measured, UnreadableImageError):
            problems.append(str(measured))
            continue
        size, orientation = measured
        placed, was_resized = _in_upright_pixels(entry, size, orientation)
        resized += [file] * was_resized
        faults = [_fault(r, box, size, numbers) for r, box in zip(entry.rows, placed, strict=True)]
        problems += filter(None, faults)
        good = [row for row, fault in zip(entry.rows, faults, strict=True) if not fault]
        photo = Photo(
            file,
            size,
            boxes.clipped(placed[np.array([not fault for fault in faults], bool)], *size),
            np.array([numbers[class_name(row.name)] for row in good], np.int64),
            np.array([row.difficult for row in good], bool),
            np.array([row.crowd for row in good], bool),
        )
        earlier = splits[entry.split].get(file)
        splits[entry.split][file] = earlier.joined(photo) if earlier else photo
    if resized:
        warnings.warn(
            f"{len(resized)} photo(s) were resized after they were labelled, so their boxes were "
            f"scaled to match:{listing(resized)}",
            stacklevel=2,
        )
    kept = {name: list(photos.values()) for name, photos in splits.items() if photos}
    objects = sum(len(photo.labels) for photos in kept.values() for photo in photos)
    _report(problems, objects, source, skip_any)
    if not kept or not names:
        raise InputError(f"{source} has no photo with a box. Check the path, or add the photos.")
    return BoxData(names, kept, problems)


def _in_upright_pixels(
    entry: Entry, size: tuple[int, int], orientation: int
) -> tuple[np.ndarray, bool]:
    """The boxes, and whether the photo has been resized since they were drawn."""
    drawn = np.array([row.box for row in entry.rows], float).reshape(-1, 4)
    if entry.in_shares:
        return drawn * np.tile(size[::-1], 2), False
    stated = np.array(entry.stated_size or size, float)
    if not (stated > 0).all() or tuple(stated) == size:
        return drawn, False
    if orientation >= 5 and tuple(stated) == size[::-1]:
        # The labelling tool ignored the photo's EXIF orientation.
        drawn = drawn[:, [1, 0, 3, 2]]
        if orientation in (6, 7):
            drawn[:, [0, 2]] = size[1] - drawn[:, [2, 0]]
        if orientation in (7, 8):
            drawn[:, [1, 3]] = size[0] - drawn[:, [3, 1]]
        return drawn, False
    factors = size / stated
    if abs(factors[0] / factors[1] - 1) < 0.02:
        return drawn * np.tile(factors[::-1], 2), True
    return drawn, False


def _fault(row: Row, box: np.ndarray, size: tuple[int, int], known: dict[str, int]) -> str | None:
    if class_name(row.name) not in known:
        return f"{row.where}: the object has no class."
    if not np.isfinite(box).all():
        return f"{row.where}: the box is not four numbers."
    if not boxes.areas(box):
        return f"{row.where}: the box has no area."
    if boxes.areas(boxes.clipped(box, *size)) < _LEAST_SHARE_INSIDE * boxes.areas(box):
        return f"{row.where}: the box lies outside its photo of {size[1]}×{size[0]} pixels."
    return None


def _report(problems: list[str], objects: int, source: Path, skip_any: bool) -> None:
    few = min(objects, max(_FEW_PROBLEMS, _FEW_PROBLEMS_SHARE * objects))
    if len(problems) > few and not skip_any:
        raise InputError(
            f"{len(problems)} annotation(s) in {source} cannot be right, beside {objects} good "
            "boxes. Correct them, or leave them out with --skip-corrupt (`skip_corrupt=True`):"
            + listing(problems)
        )
    if problems:
        warnings.warn(
            f"Skipped {len(problems)} annotation(s) that cannot be right:{listing(problems)}",
            stacklevel=2,
        )
