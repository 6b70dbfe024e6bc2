"""Labelled images with random access: the form in which everything here reads data."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import numpy as np

from keras_pscaps.data.kin import Kin, split_rows
from keras_pscaps.data.store import collect_images
from keras_pscaps.errors import InputError
from keras_pscaps.pixels import as_image_batch, to_array

_PIXELS_PER_CHUNK = 64 * 32 * 32

Item = TypeVar("Item")


class Images(Protocol):
    """An array (N, H, W, C), or something that yields such rows on demand."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray: ...


@dataclass(frozen=True)
class _Selection:
    images: Images
    rows: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), *self.images.shape[1:]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.images[self.rows[rows]]


@dataclass(frozen=True)
class _Joined:
    parts: list[Images]

    @property
    def shape(self) -> tuple[int, ...]:
        return sum(part.shape[0] for part in self.parts), *self.parts[0].shape[1:]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        images, start = np.empty((len(rows), *self.shape[1:]), np.uint8), 0
        for part in self.parts:
            own = (start <= rows) & (rows < start + part.shape[0])
            images[own] = part[rows[own] - start]
            start += part.shape[0]
        return images


def chunk_rows(shape: tuple[int, ...], classes: int = 1) -> Iterator[np.ndarray]:
    """Row numbers in runs of a bounded number of pixels, so that wide scenes fit in memory too.

    Couplings and class maps grow with the number of `classes`, so many of those shorten the runs.
    """
    count, height, width = shape[:3]
    size = max(1, _PIXELS_PER_CHUNK // max(1, height * width * math.ceil(classes / 100)))
    for start in range(0, count, size):
        yield np.arange(start, min(start + size, count))


@dataclass(frozen=True, eq=False)
class Split:
    """Images with integer labels (N,), or with multi-hot labels (N, classes)."""

    images: Images
    labels: np.ndarray
    files: np.ndarray | None = field(default=None, kw_only=True)

    @staticmethod
    def joined(parts: list["Split"]) -> "Split":
        files = [part.files for part in parts if part.files is not None]
        return Split(
            _Joined([part.images for part in parts]),
            np.concatenate([part.labels for part in parts]),
            files=np.concatenate(files) if len(files) == len(parts) else None,
        )

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def image_shape(self) -> tuple[int, int, int]:
        _, height, width, channels = self.images.shape
        return height, width, channels

    def select(self, rows: np.ndarray) -> "Split":
        files = None if self.files is None else self.files[rows]
        return Split(_Selection(self.images, rows), self.labels[rows], files=files)

    def sample(self, count: int | None, seed: int = 0) -> "Split":
        """At most `count` examples, drawn from the whole split. None keeps them all."""
        if count is None or count >= len(self):
            return self
        return self.select(np.random.default_rng(seed).permutation(len(self))[:count])

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return self.images[np.arange(len(self))], self.labels.copy()

    def chunks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for rows in chunk_rows(self.images.shape):
            yield self.images[rows], self.labels[rows]

    def hold_out(self, share: float, seed: int, by_kin: bool = True) -> tuple["Split", "Split"]:
        """A stratified split into (kept, held out). See `split_rows`."""
        kept, held = split_rows(self.labels, share, seed, self.kin() if by_kin else None)
        return self.select(np.flatnonzero(kept)), self.select(np.flatnonzero(held))

    def kin(self) -> Kin:
        if self.files is not None:
            return Kin.of_files(self.files.tolist())
        return Kin.of_pixels(image for images, _ in self.chunks() for image in images)


def evenly_spread(items: list[Item], most: int) -> list[Item]:
    return items[:: max(1, math.ceil(len(items) / most))]


def first_of_each_class(labels: np.ndarray, most: int) -> np.ndarray:
    """At most that many row numbers, in order, with the classes taking turns."""
    order = np.argsort(labels, kind="stable")
    turns = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return np.sort(order[np.argsort(turns, kind="stable")[:most]])


def as_split(source: Any) -> Split:
    """Reads a `Split`, an `(images, labels)` pair, or a `tf.data.Dataset`, batched or not."""
    if isinstance(source, Split):
        return source
    if hasattr(source, "element_spec"):
        return _from_dataset(source)
    if not isinstance(source, tuple | list) or len(source) != 2:
        raise InputError(
            "Expected (images, labels) arrays or a tf.data.Dataset of such pairs. If this is "
            "`data.validation`, pass `validation_split` to `load_dataset`. "
            f"Received: {type(source).__name__}"
        )
    images, labels = as_image_batch(source[0]), to_array(source[1])
    if labels.ndim == 0 or len(images) != len(labels):
        raise InputError(f"There are {len(images)} images but labels of shape {labels.shape}.")
    return Split(images, labels)


def _from_dataset(dataset: Any) -> Split:
    spec = dataset.element_spec
    if not isinstance(spec, tuple) or len(spec) != 2:
        raise InputError(
            "Expected a data set of (image, label) pairs; with TFDS pass as_supervised=True. "
            f"Received: {spec}"
        )
    if dataset.cardinality() == -1:
        raise InputError("This data set repeats for ever. Pass it without `.repeat()`.")
    if spec[0].shape.rank == 4:
        dataset = dataset.unbatch()
    if spec[0].dtype.name != "uint8":
        examples = list(dataset.as_numpy_iterator())
        return as_split(([image for image, _ in examples], [label for _, label in examples]))
    labels = []

    def images() -> Iterator[np.ndarray]:
        for image, label in dataset.as_numpy_iterator():
            labels.append(label)
            yield np.atleast_3d(image)

    return Split(collect_images(images()), np.array(labels))


def class_numbers(labels: np.ndarray, num_classes: int | None = None) -> np.ndarray:
    """Checks integer or one-hot labels, and returns them as integers (N,)."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if labels.ndim != 1 or labels.dtype.kind not in "buif" or (labels % 1 != 0).any():
        raise InputError(
            "Expected one whole-number or one-hot label for each single-object image. "
            f"Received: {labels.dtype} labels of shape {labels.shape}"
        )
    if len(labels) and (labels.min() < 0 or labels.max() >= (num_classes or np.inf)):
        allowed = f"from 0 to {num_classes - 1}" if num_classes else "from 0"
        raise InputError(
            f"Labels must run {allowed}. Renumber them, or check the number of classes. "
            f"Received: labels from {labels.min()} to {labels.max()}"
        )
    return labels.astype(np.int64)
