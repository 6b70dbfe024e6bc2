"""Which images a run was trained and scored on, so that its scores stay true to their name."""

import hashlib
import os
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from keras_pscaps.data.box_data import BoxData
from keras_pscaps.data.image_data import SPLITS, ImageData
from keras_pscaps.data.kin import Kin
from keras_pscaps.data.split import Split
from keras_pscaps.errors import InputError, listing

Data: TypeAlias = ImageData | BoxData

_REDRAWN_SHARES = {"test": 0.2, "validation": 0.1}


class Item(NamedTuple):
    """One image: a digest of its content, its classes' names, and its file if it has one."""

    digest: str
    label: str
    file: str | None


@dataclass(frozen=True)
class Manifest:
    """Each split's images. `inherited` are those that a model fine-tuned here was trained on."""

    splits: dict[str, list[Item]]
    inherited: tuple[Item, ...] = ()

    @classmethod
    def of(cls, data: Data) -> "Manifest":
        return cls({name: _items(data, name) for name in data.splits})

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Manifest":
        splits = {name: [Item(*row) for row in rows] for name, rows in stored["splits"].items()}
        manifest = cls(splits, tuple(Item(*row) for row in stored["inherited"]))
        if not all(isinstance(item.digest, str) for item in manifest.trained_on):
            raise TypeError("a digest is not text")
        return manifest

    @property
    def trained_on(self) -> tuple[Item, ...]:
        return *self.splits["train"], *self.inherited

    @property
    def scores_a_copy(self) -> bool:
        """Earlier releases could hold out a copy of a training image."""
        trained = {item.digest for item in self.trained_on}
        scored = (items for name, items in self.splits.items() if name != "train")
        return any(item.digest in trained for items in scored for item in items)

    def has_same_images(self, other: "Manifest") -> bool:
        """In the same order and with the same labels, wherever their files now lie."""
        first, second = (
            {name: [item[:2] for item in items] for name, items in manifest.splits.items()}
            for manifest in (self, other)
        )
        return first == second

    def changes_in(self, now: "Manifest") -> str:
        """The end of a message: how many images were added, removed and changed, and which."""
        before, after = ([i for items in m.splits.values() for i in items] for m in (self, now))
        added, removed = _only_in(after, before), _only_in(before, after)
        files = {item.file for item in added} & {item.file for item in removed} - {None}
        digests = {item.digest for item in added} & {item.digest for item in removed}
        groups = {
            "added": [i for i in added if i.file not in files and i.digest not in digests],
            "removed": [i for i in removed if i.file not in files and i.digest not in digests],
            "changed": [i for i in added if i.file in files or i.digest in digests],
        }
        counts = [f"{len(items)} image(s) {how}" for how, items in groups.items() if items]
        named = [f"{how}: {i.file}" for how, items in groups.items() for i in items if i.file]
        return (", ".join(counts) or "its images were renamed or moved") + "." + listing(named)


def _only_in(first: list[Item], second: list[Item]) -> list[Item]:
    extra = Counter(item[:2] for item in first) - Counter(item[:2] for item in second)
    return [item for item in first if item[:2] in extra]


def _digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=8).hexdigest()


def file_digest(file: str | Path) -> str:
    return _digest(Path(file).read_bytes())


def _items(data: Data, name: str) -> list[Item]:
    names = data.class_names
    if isinstance(data, BoxData):
        return [
            Item(file_digest(p.file), ",".join(names[i] for i in p.labels), p.file)
            for p in data.splits[name]
        ]
    split = data.splits[name]
    digests = [_digest(image.tobytes()) for images, _ in split.chunks() for image in images]
    files = [None] * len(split) if split.files is None else map(os.path.abspath, split.files)
    return list(map(Item, digests, (names[label] for label in split.labels), files))


class _Among:
    """Tells whether an image is one of some others: a copy of one, or the same file edited."""

    def __init__(self, items: tuple[Item, ...] | list[Item]) -> None:
        self._keys = {key for item in items for key in (item.digest, item.file) if key}

    def __call__(self, item: Item) -> bool:
        return item.digest in self._keys or item.file in self._keys


def _regrouped(data: Any, homes: dict[str, list[str | None]]) -> Any:
    """`homes` gives each image of each split its new split, or None to leave it out."""
    every = [home for name in data.splits for home in homes[name]]
    return _with_rows(data, {s: [r for r, h in enumerate(every) if h == s] for s in SPLITS})


def _with_rows(data: Any, rows: dict[str, list[int]]) -> Any:
    """The rows are numbered through all the splits."""
    rows, parts = {name: own for name, own in rows.items() if own}, list(data.splits.values())
    if isinstance(data, BoxData):
        photos = [photo for part in parts for photo in part]
        return replace(data, splits={name: [photos[r] for r in own] for name, own in rows.items()})
    every = Split.joined(parts)
    return replace(data, splits={name: every.select(np.array(own)) for name, own in rows.items()})


def without_leaks(data: Any) -> Any:
    """Leaves copies of training images, and their neighbours in a clip, out of the scored splits.

    Splits that were drawn here have none, so this is about those that the source states. One that
    is mostly such images is drawn again.
    """
    stated = [name for name in data.splits if name not in ("train", *data.held_out)]
    if not stated or "train" not in data.splits or getattr(data, "name", None):
        return data
    names = np.array([name for name, own in data.splits.items() for _ in range(len(own))])
    if isinstance(data, BoxData):
        files: Any = [photo.file for own in data.splits.values() for photo in own]
        kin = Kin.of_files(files)
    else:
        every = Split.joined(list(data.splits.values()))
        files, kin = every.files, every.kin()
    is_scored = np.isin(names, stated)
    is_copy = is_scored & kin.copies_of(~is_scored)
    is_neighbour = is_scored & ~is_copy & kin.neighbours_of(~is_scored)
    leaks = is_copy | is_neighbour
    if not leaks.any():
        return data
    shares = {
        name: (leaks[names == name].mean(), is_neighbour[names == name].mean()) for name in stated
    }
    redrawn = [name for name, (leaked, frames) in shares.items() if leaked == 1 or frames > 0.5]
    homes = np.where(np.isin(names, redrawn) & ~is_copy, "train", np.where(leaks, "", names))
    warnings.warn(
        f"{is_copy.sum()} image(s) for scoring are copies of training images, and "
        f"{is_neighbour.sum()} lie beside training frames of their clip, so they are not scored."
        + "".join(f" The {name} split is drawn again from the training images." for name in redrawn)
        + listing([] if files is None else [str(files[row]) for row in np.flatnonzero(leaks)]),
        stacklevel=2,
    )
    data = _with_rows(data, {name: np.flatnonzero(homes == name).tolist() for name in SPLITS})
    for name in redrawn:
        data = _holding_out(data, name)
    # The frames that went to training may have neighbours in the other split.
    return without_leaks(data) if redrawn else data


def _holding_out(data: Any, name: str) -> Any:
    if isinstance(data, BoxData):
        return data.holding_out(name, _REDRAWN_SHARES[name], seed=0)
    kept, held = data.splits["train"].hold_out(_REDRAWN_SHARES[name], seed=0)
    if name == "test" and not len(held):
        raise InputError("Every test image is a copy of a training image. Add some that differ.")
    splits = data.splits | {"train": kept} | ({name: held} if len(held) else {})
    return replace(data, splits=splits, held_out=(*data.held_out, name))


def for_run(data: Any, recorded: Manifest | None) -> Any:
    """The data as a run takes it. A run with a record of just these images keeps its own splits."""
    if recorded is None:
        return without_leaks(data)
    now = Manifest.of(data)
    if recorded.has_same_images(now):
        return data
    rows = defaultdict(list)
    for row, item in enumerate(item for items in now.splits.values() for item in items):
        rows[item].append(row)
    then = Counter(item for items in recorded.splits.values() for item in items)
    if then != {item: len(own) for item, own in rows.items()}:
        return without_leaks(data)
    return _with_rows(data, {n: [rows[i].pop() for i in own] for n, own in recorded.splits.items()})


def _like_trained(items: list[Item], trained_on: tuple[Item, ...]) -> set[str | None]:
    """The files that are resized or saved again from a training file, or beside it in a clip."""
    trained = {item.file for item in trained_on if item.file}
    others = {item.file for item in items if item.file} - trained
    if not trained or not others:
        return set()
    files = sorted(trained | others)
    kin, was_trained = Kin.of_files(files), np.array([file in trained for file in files])
    is_like = kin.copies_of(was_trained) | kin.neighbours_of(was_trained)
    return {files[row] for row in np.flatnonzero(is_like)}


def without_trained(data: Any, trained_on: tuple[Item, ...], home: str | None = None) -> Any:
    """Moves the images that a model was trained on out of the scored splits, to `home`."""
    was_trained, now = _Among(trained_on), Manifest.of(data)
    scored = [item for name, items in now.splits.items() if name != "train" for item in items]
    alike = _like_trained(scored, trained_on)
    homes = {
        name: [
            home if name != "train" and (was_trained(i) or i.file in alike) else name for i in own
        ]
        for name, own in now.splits.items()
    }
    moved = sum(new != name for name in homes for new in homes[name])
    if not moved:
        return data
    data = _regrouped(data, homes)
    if not data.splits.keys() - {"train"}:
        raise InputError(
            "The model was trained on every one of the images to score. Give images that it has "
            "not seen, or use --split train."
        )
    warnings.warn(
        f"{moved} image(s) are not scored, because the model was trained on them.", stacklevel=2
    )
    return data


def as_recorded(data: Any, recorded: Manifest) -> Any:
    """A run's own data, with each image in the split that it had then, however the rest changed.

    A new image is scored only if the source itself puts it in a split for scoring.
    """
    now = Manifest.of(data)
    if recorded.has_same_images(now):
        return data
    tests = {"train": _Among(recorded.trained_on)}
    tests |= {name: _Among(items) for name, items in recorded.splits.items() if name != "train"}

    def home(item: Item, name: str) -> str | None:
        then = next((split for split, was_in in tests.items() if was_in(item)), None)
        return then or (None if name in ("train", *data.held_out) else name)

    warnings.warn(
        "The data has changed since this model was trained. Each image stays in the split that it "
        f"had then, so no training image is scored. The changes: {recorded.changes_in(now)}",
        stacklevel=2,
    )
    return _regrouped(data, {n: [home(i, n) for i in items] for n, items in now.splits.items()})
