"""From what the files state to `BoxData`: every box is laid on its photo and checked."""

import warnings
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_pscaps.data import boxes
from keras_pscaps.data.account import Account
from keras_pscaps.data.box_data import BoxData, Photo
from keras_pscaps.data.decode import UnreadableImageError, whole_size
from keras_pscaps.data.image_data import SPLITS
from keras_pscaps.data.readers.annotations import Box, Entry, Reading, Row
from keras_pscaps.data.readers.common import class_name, sorted_names
from keras_pscaps.data.readers.image_files import attempt_each, note_later_pages
from keras_pscaps.data.readers.tree import folded, is_for_empty_photos
from keras_pscaps.errors import InputError, listing

_FEW_PROBLEMS = 10
_FEW_PROBLEMS_SHARE = 0.1
_LEAST_SHARE_INSIDE = 0.1
_SHARE_INSIDE_OF_A_SOUND_BOX = 0.8
# Converting between formats rounds a corner, or moves it by a pixel.
_PIXELS_OF_ROUNDING = 2


class _Frame(NamedTuple):
    """A photo's upright (height, width), and its EXIF orientation."""

    size: tuple[int, int]
    orientation: int

    @property
    def stored_size(self) -> tuple[int, int]:
        return self.size[::-1] if self.orientation >= 5 else self.size


def checked(reading: Reading) -> BoxData:
    """What cannot be right is left out, and is written in the account."""
    account, tree = reading.account, reading.tree
    named = sorted_names(class_name(row.name) for e in reading.entries for row in e.rows)
    names = list(filter(None, dict.fromkeys([*map(class_name, reading.class_names), *named])))
    numbers, classes = {name: n for n, name in enumerate(names)}, set(map(folded, names))
    frames = _measured(reading.entries, account)
    entries = [entry for entry in reading.entries if entry.photo in frames]
    ignores_exif = {_on_stored_pixels(e, frames[e.photo]) for e in entries} - {None} == {True}
    claims: dict[Path, list[tuple[Entry, Photo]]] = defaultdict(list)
    for entry in entries:
        placed = _in_upright_pixels(entry, frames[entry.photo], ignores_exif, account)
        if placed is not None:
            photo = _sound_photo(entry, placed, frames[entry.photo].size, numbers, account)
            claims[entry.photo].append((entry, photo))
    splits: dict[str, list[Photo]] = {name: [] for name in SPLITS}
    for file, own in claims.items():
        photo = _agreed(own, account)
        account.photos.add(file)
        account.rows += len(photo.labels)
        folders = [e.source.parent for e, _ in own if e.source] + [file.parent]
        by_folder = next(filter(None, (tree.split_of(f, classes) for f in folders)), "train")
        for split in {entry.split for entry, _ in own if entry.split} or {by_folder}:
            splits[split].append(photo)
    data = BoxData(names, {name: own for name, own in splits.items() if own}, account=account)
    _note_doubtful_classes(data, account)
    note_later_pages(account)
    return data


def _measured(entries: list[Entry], account: Account) -> dict[Path, _Frame]:
    frames, files = {}, list(dict.fromkeys(entry.photo for entry in entries))
    results = attempt_each(whole_size, list(map(str, files)), "Checking")
    for file, result in zip(files, results, strict=True):
        if isinstance(result, UnreadableImageError):
            account.skip(str(result), file)
        else:
            frames[file] = _Frame(*result)
    return frames


def _has_shape(stated: tuple[float, float], size: tuple[int, int]) -> bool:
    return min(stated) > 0 and abs(size[0] / stated[0] * stated[1] / size[1] - 1) < 0.02


def _on_stored_pixels(entry: Entry, frame: _Frame) -> bool | None:
    """Whether the labelling tool ignored the photo's orientation. None if this does not show."""
    as_shown = _has_shape(entry.stated_size, frame.size)
    if as_shown == _has_shape(entry.stated_size, frame.stored_size):
        return None
    return not as_shown and not entry.upright and not _fits_only_upright(entry, frame)


def _fits_only_upright(entry: Entry, frame: _Frame) -> bool:
    ends = np.array([row.box[2:] for row in entry.rows]).reshape(-1, 2) - _PIXELS_OF_ROUNDING
    return bool((ends > entry.stated_size[::-1]).any() and (ends <= frame.size[::-1]).all())


def _in_upright_pixels(
    entry: Entry, frame: _Frame, ignores_exif: bool, account: Account
) -> np.ndarray | None:
    """None where the stated size leaves open what was done to the photo."""
    drawn = np.array([row.box for row in entry.rows], float).reshape(-1, 4)
    in_shares = np.array([row.in_shares for row in entry.rows], bool)[:, None]
    placed = np.where(in_shares, drawn * np.tile(frame.size[::-1], 2), drawn)
    stated = entry.stated_size
    if not len(drawn) or not all(0 < side < np.inf for side in stated):
        return placed
    on_stored = _on_stored_pixels(entry, frame)
    if on_stored is False and not _has_shape(stated, frame.size):
        stated = stated[::-1]
    is_turned = on_stored or (on_stored is None and ignores_exif and frame.orientation > 1)
    size = frame.stored_size if is_turned else frame.size
    if not _has_shape(stated, size):
        account.skip(
            f"{entry.source} says that {entry.photo} is {stated[1]:g}×{stated[0]:g} pixels, but it "
            f"is {size[1]}×{size[0]}. Either it was stretched, cut or turned after it was "
            "labelled, or that size is wrong. Restore the photo, or correct the size.",
            entry.photo,
        )
        return None
    if stated != size:
        remark = "photo(s) that were resized after they were labelled, with boxes scaled to match"
        account.note(entry.photo, remark)
        drawn = drawn * np.tile(np.divide(size, stated)[::-1], 2)
    if is_turned:
        remark = (
            "photo(s) that were labelled without their EXIF rotation, with boxes turned to match"
        )
        account.note(entry.photo, remark)
        drawn = _turned_upright(drawn, frame)
    return np.where(in_shares, placed, drawn)


def _turned_upright(drawn: np.ndarray, frame: _Frame) -> np.ndarray:
    drawn = drawn[:, [1, 0, 3, 2]] if frame.orientation >= 5 else drawn.copy()
    if frame.orientation in (2, 3, 6, 7):
        drawn[:, [0, 2]] = frame.size[1] - drawn[:, [2, 0]]
    if frame.orientation in (3, 4, 7, 8):
        drawn[:, [1, 3]] = frame.size[0] - drawn[:, [3, 1]]
    return drawn


def _sound_photo(
    entry: Entry,
    placed: np.ndarray,
    size: tuple[int, int],
    numbers: dict[str, int],
    account: Account,
) -> Photo:
    inside = boxes.clipped(placed, *size)
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = boxes.areas(inside) / boxes.areas(placed)
    kept: list[int] = []
    seen: dict[Box, set[str]] = defaultdict(set)
    for index, (row, box) in enumerate(zip(entry.rows, placed.round(2).tolist(), strict=True)):
        others = seen[tuple(box)]
        if fault := _fault(row, box, shares[index], size):
            account.skip(f"{row.where}: {fault}")
            continue
        if row.name in others:
            account.ignore(row.where, "row(s) that repeat an earlier row")
            continue
        if others:
            account.note(row.where, "row(s) that give an earlier row's box another class")
        sticks_out = np.abs(inside[index] - box).max() > _PIXELS_OF_ROUNDING
        if sticks_out and shares[index] < _SHARE_INSIDE_OF_A_SOUND_BOX:
            account.note(row.where, "box(es) that stick out of their photos, cut to fit")
        others.add(row.name)
        kept.append(index)
    rows = [entry.rows[index] for index in kept]
    return Photo(
        str(entry.photo),
        size,
        inside[kept],
        np.array([numbers[class_name(row.name)] for row in rows], np.int64),
        np.array([row.difficult for row in rows], bool),
        np.array([row.crowd for row in rows], bool),
    )


def _fault(row: Row, box: list[float], share_inside: float, size: tuple[int, int]) -> str | None:
    left, top, right, bottom = box
    if not row.name:
        return "the object has no class."
    if not np.isfinite(box).all():
        return "the box is not four numbers."
    if right <= left or bottom <= top:
        return "the box has no area."
    if max(box) <= 2 and max(right - left, bottom - top) <= 1:
        return "the box is a speck in the corner. Are its numbers shares of the photo, not pixels?"
    if share_inside < _LEAST_SHARE_INSIDE:
        return f"the box lies outside its photo of {size[1]}×{size[0]} pixels."
    return None


def _agreed(claims: list[tuple[Entry, Photo]], account: Account) -> Photo:
    """A photo may be described twice, as long as both say the same."""
    (first, photo), *others = sorted(claims, key=lambda claim: claim[0].source is None)
    if first.source is None and not is_for_empty_photos(first.photo.parent):
        account.note(first.photo, "photo(s) that have no label file, as photos with no object")
    for entry, other in others:
        if entry.source and not _has_same_objects(photo, other):
            files = f"{first.source} and in {entry.source}"
            raise InputError(
                f"{entry.photo} has different boxes in {files}. If one is a backup or an older "
                "export, move it out of the folder, or give the other as --data."
                if entry.source != first.source
                else f"{entry.source} lists {entry.photo} twice, with different boxes. Keep one."
            )
        if entry.source and entry.source != first.source:
            repeat = f"{entry.source}, for {entry.photo.name}"
            account.ignore(repeat, "annotation(s) that repeat those of another file")
    return photo


def _has_same_objects(first: Photo, second: Photo) -> bool:
    near = np.abs(first.boxes[:, None] - second.boxes).max(axis=-1) <= _PIXELS_OF_ROUNDING
    same = near & (first.labels[:, None] == second.labels)
    return bool(same.any(axis=0).all() and same.any(axis=1).all())


def _note_doubtful_classes(data: BoxData, account: Account) -> None:
    photos = [photo for own in data.splits.values() for photo in own]
    every = Counter(label for photo in photos for label in photo.labels.tolist())
    counted = Counter(label for photo in photos for label in photo.labels[photo.counted].tolist())
    spellings = Counter(" ".join(folded(name).split()) for name in data.class_names)
    for label, name in enumerate(data.class_names):
        if counted[label] < every[label] / 2:
            remark = (
                "class(es) with most objects marked `iscrowd` or `difficult`, which never count"
            )
            account.note(name, remark)
        # Single letters are left alone: 'a' and 'A' are two classes of handwriting.
        if len(name) > 1 and spellings[" ".join(folded(name).split())] > 1:
            account.note(repr(name), "class(es) whose names differ only in case or spacing")


def report_skipped(account: Account, source: Path, skip_any: bool) -> None:
    problems, objects = account.skipped, account.rows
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
