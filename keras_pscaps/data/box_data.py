"""`BoxData`: photos with any number of boxed objects."""

import warnings
from dataclasses import dataclass, field, replace

import numpy as np

from keras_pscaps.data.image_data import check_split
from keras_pscaps.data.split import held_out_rows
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

    def joined(self, other: "Photo") -> "Photo":
        """With the objects of a second annotation of the same photo, unless it repeats this."""
        if np.array_equal(self.boxes, other.boxes):
            return self
        parts = ("boxes", "labels", "difficult", "crowd")
        both = (np.concatenate([getattr(self, part), getattr(other, part)]) for part in parts)
        return Photo(self.file, self.size, *both)

    @property
    def counted(self) -> np.ndarray:
        return ~(self.difficult | self.crowd)


@dataclass(frozen=True, eq=False, repr=False)
class BoxData:
    """Class names, and the photos of each split. `skipped` names what could not be right."""

    class_names: list[str]
    splits: dict[str, list[Photo]]
    skipped: list[str] = field(default_factory=list)
    held_out: tuple[str, ...] = ()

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
        trained = {photo.file for photo in self.splits.get("train", ())}
        splits = {
            name: [photo for photo in photos if name == "train" or photo.file not in trained]
            for name, photos in self.splits.items()
        }
        if repeated := sum(len(self.splits[name]) - len(splits[name]) for name in splits):
            warnings.warn(
                f"{repeated} photo(s) are listed for scoring and for training too. They are used "
                "for training alone.",
                stacklevel=2,
            )
        data = replace(self, splits={name: photos for name, photos in splits.items() if photos})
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
        held = held_out_rows(np.array(rarest), share, seed)
        parts = {
            part: [photo for photo, is_held in zip(photos, held, strict=True) if is_held == wanted]
            for part, wanted in (("train", False), (name, True))
        }
        splits = {**self.splits, **{part: photos for part, photos in parts.items() if photos}}
        return replace(self, splits=splits, held_out=(*self.held_out, name))
