"""`BoxData`: photos with any number of boxed objects."""

import warnings
from dataclasses import dataclass, field, replace

import numpy as np

from keras_pscaps.data.account import Account
from keras_pscaps.data.image_data import check_split
from keras_pscaps.data.kin import Kin, split_rows
from keras_pscaps.errors import InputError


@dataclass(frozen=True, eq=False)
class Photo:
    """One file and its objects. The pixels stay on disk.

    Attributes:
        size: The upright (height, width).
        boxes: (N, 4): left, top, right and bottom, in the upright photo's pixels.
        labels: (N,) class numbers.
        difficult: (N,) objects that count neither as found nor as missed, as in Pascal VOC.
        crowd: (N,) regions of many objects, in which no find counts, as in COCO.
    """

    file: str
    size: tuple[int, int]
    boxes: np.ndarray
    labels: np.ndarray
    difficult: np.ndarray
    crowd: np.ndarray

    @classmethod
    def of(cls, file: str, size: tuple[int, int], boxes: object, labels: object) -> "Photo":
        """A photo whose every object counts."""
        numbers = np.asarray(labels, np.int64)
        none = np.zeros(len(numbers), bool)
        return cls(file, size, np.asarray(boxes, float).reshape(-1, 4), numbers, none, none)

    @property
    def counted(self) -> np.ndarray:
        return ~(self.difficult | self.crowd)


def counted_labels(photos: list[Photo]) -> set[int]:
    """The classes of which these photos show an object that counts."""
    return {label for photo in photos for label in photo.labels[photo.counted]}


@dataclass(frozen=True, eq=False, repr=False)
class BoxData:
    """Class names, and the photos of each split. `account` says what became of each file."""

    class_names: list[str]
    splits: dict[str, list[Photo]]
    held_out: tuple[str, ...] = field(default=(), kw_only=True)
    account: Account | None = field(default=None, kw_only=True)

    def __repr__(self) -> str:
        sizes = ", ".join(
            f"{name}={len(photos)} photos with {sum(len(p.labels) for p in photos)} objects"
            for name, photos in self.splits.items()
        )
        return f"BoxData({self.num_classes} classes, {sizes})"

    @property
    def num_classes(self) -> int:
        return len(self.class_names)

    @property
    def skipped(self) -> list[str]:
        """A message for each file or row that could not be right."""
        return self.account.skipped if self.account else []

    @property
    def scored_split(self) -> str:
        """The split to score on unless another is asked for."""
        return "validation" if "validation" in self.splits and "test" not in self.splits else "test"

    def split(self, name: str) -> list[Photo]:
        check_split(name, self.splits)
        return self.splits[name]

    def relabelled(self, class_names: list[str]) -> "BoxData":
        """The same photos, numbered as a model with these class names numbers them."""
        used = {label for photos in self.splits.values() for p in photos for label in p.labels}
        if unknown := sorted({self.class_names[label] for label in used} - set(class_names)):
            raise InputError(
                f"The model does not know the classes {unknown[:10]}. It knows "
                f"{class_names[:20]}. Use data with those classes, or fine-tune with `--from`."
            )
        numbers = {name: number for number, name in enumerate(class_names)}
        order = np.array([numbers.get(name, -1) for name in self.class_names], np.int64)
        splits = {
            name: [replace(photo, labels=order[photo.labels]) for photo in photos]
            for name, photos in self.splits.items()
        }
        return replace(self, class_names=list(class_names), splits=splits)

    def with_splits(self, validation_split: float, test_split: float, seed: int) -> "BoxData":
        """Holds out the splits that the source lacks, and keeps each photo out of all but one."""
        splits, seen = {}, set[str]()
        for name in ("train", "test", "validation"):
            splits[name] = [photo for photo in self.splits.get(name, ()) if photo.file not in seen]
            seen |= {photo.file for photo in splits[name]}
        if repeated := sum(len(own) - len(splits[name]) for name, own in self.splits.items()):
            warnings.warn(
                f"{repeated} photo(s) are listed in two splits. Each is used for training alone if "
                "it is listed for that, and otherwise for testing.",
                stacklevel=2,
            )
        data = replace(self, splits={name: splits[name] for name in self.splits if splits[name]})
        if list(data.splits) == ["train"] and test_split == 1:
            return replace(data, splits={"test": data.splits["train"]})
        if list(data.splits) == ["train"] and test_split:
            data = data.holding_out("test", test_split, seed)
        if "train" in data.splits and "validation" not in data.splits and validation_split:
            data = data.holding_out("validation", validation_split, seed)
        return data

    def holding_out(self, name: str, share: float, seed: int) -> "BoxData":
        """Moves a share of the training photos, by each one's rarest class, to a new split."""
        photos = self.splits["train"]
        counts = np.bincount(np.concatenate([p.labels for p in photos]), minlength=1)
        rarest = [p.labels[counts[p.labels].argmin()] if len(p.labels) else -1 for p in photos]
        kin = Kin.of_files([photo.file for photo in photos])
        marks = split_rows(np.array(rarest), share, seed, kin)
        parts = {
            part: [photos[row] for row in np.flatnonzero(marked)]
            for part, marked in zip(("train", name), marks, strict=True)
        }
        splits = {**self.splits, **{part: photos for part, photos in parts.items() if photos}}
        return replace(self, splits=splits, held_out=(*self.held_out, name))
