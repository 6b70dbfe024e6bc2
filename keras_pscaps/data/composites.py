"""Scenes: several single-object images, of different classes, in one larger image."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_pscaps.data.pipeline import to_dataset
from keras_pscaps.data.split import Split, as_split, class_numbers
from keras_pscaps.errors import InputError, check_choice, check_count
from keras_pscaps.pixels import black_and_white

LAYOUTS = ("row", "grid", "scatter", "clutter")
_CANVAS_SIDES = 4
_PLACEMENT_TRIES = 100
_RESTARTS = 200
_IMAGES_FOR_RANGE = 64


@dataclass(frozen=True, eq=False)
class SceneImages:
    """Draws scenes on demand. `members` (S, k) are rows of `source`; `corners` are (top, left)."""

    source: Split
    members: np.ndarray
    corners: np.ndarray
    size: tuple[int, int]
    clutter_seed: int | None
    black: float

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.members), *self.size, self.source.image_shape[2]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        height, width, channels = self.source.image_shape
        objects = self.source.images[self.members[rows].ravel()]
        objects = objects.reshape(len(rows), self.members.shape[1], height, width, channels)
        scenes = np.full((len(rows), *self.shape[1:]), self.black, objects.dtype)
        for scene, row, images in zip(scenes, rows, objects, strict=True):
            if self.clutter_seed is not None:
                self._strew(scene, np.random.default_rng([self.clutter_seed, row]))
            for image, (top, left) in zip(images, self.corners[row], strict=True):
                scene[top : top + height, left : left + width] = image
        return scenes

    def _strew(self, scene: np.ndarray, rng: np.random.Generator) -> None:
        """Covers the canvas in fragments of other images, each too small to be an object."""
        height, width, _ = self.source.image_shape
        side = max(1, min(height, width) * 2 // 7)
        count = math.prod(self.size) // (height * width)
        for image in self.source.images[rng.integers(len(self.source), size=count)]:
            y, x = rng.integers([height - side + 1, width - side + 1])
            top, left = rng.integers(np.subtract(self.size, side - 1))
            scene[top : top + side, left : left + side] = image[y : y + side, x : x + side]


@dataclass(frozen=True, eq=False)
class Scenes(Split):
    """Scenes with multi-hot labels.

    Attributes:
        classes: (S, k), each object's class.
        boxes: (S, k, 4), each object's left, top, right and bottom.
    """

    classes: np.ndarray
    boxes: np.ndarray

    def dataset(self) -> Any:
        """An unbatched `tf.data.Dataset` of (scene, multi-hot label), the same on every pass."""
        return to_dataset(self)


def make_scenes(
    singles: Any,
    num_classes: int,
    objects: int = 2,
    layout: str = "row",
    seed: int = 0,
    canvas: int | tuple[int, int] | None = None,
) -> Scenes:
    """Builds about one scene for each single image.

    Args:
        singles: A `tf.data.Dataset` of (image, label), `(images, labels)` arrays, or a `Split`.
        num_classes: The length of the multi-hot labels.
        objects: Objects in each scene, all of different classes.
        layout: `"row"` and `"grid"` tile edge to edge. `"scatter"` places the objects apart on a
            black canvas, and `"clutter"` on one strewn with fragments of other images.
        seed: Fixes the partners and the places.
        canvas: The side, or (height, width), for those last two. Defaults to four images a side.
    """
    check_count("num_classes", num_classes)
    check_count("objects", objects)
    check_count("seed", seed, minimum=0)
    check_choice("layout", layout, LAYOUTS)
    source = as_split(singles)
    labels = class_numbers(source.labels, num_classes)
    rng = np.random.default_rng(seed)
    members = _choose_members(labels, objects, rng)
    tile = np.array(source.image_shape[:2])
    if layout in ("row", "grid"):
        if canvas is not None:
            raise InputError("`canvas` applies to the scatter and clutter layouts. Leave it out.")
        columns = objects if layout == "row" else math.ceil(math.sqrt(objects))
        cells = np.stack(np.divmod(np.arange(objects), columns), axis=-1)
        corners = np.broadcast_to(cells * tile, (len(members), objects, 2))
        size = (cells.max(axis=0) + 1) * tile
    else:
        size = tile * _CANVAS_SIDES if canvas is None else np.broadcast_to(canvas, 2)
        corners = _scatter(members.shape, tile, size, rng)
    clutter_seed = seed if layout == "clutter" else None
    black, _ = pixel_range(source)
    images = SceneImages(
        source, members, corners, (int(size[0]), int(size[1])), clutter_seed, black
    )
    multi_hot = np.zeros((len(members), num_classes), np.float32)
    np.put_along_axis(multi_hot, labels[members], 1, axis=1)
    boxes = np.concatenate([corners[..., ::-1], (corners + tile)[..., ::-1]], axis=-1)
    return Scenes(images, multi_hot, labels[members], boxes)


def top2_pairs(dataset: Any, num_classes: int, seed: int = 0) -> Any:
    """The paper's pairs, as a `tf.data.Dataset` of (H×2W image, multi-hot label).

    Each image stands beside its partner under one permutation of the whole of `dataset`, and pairs
    of equal labels are dropped.
    """
    return make_scenes(dataset, num_classes, seed=seed).dataset()


def pixel_range(singles: Split) -> tuple[float, float]:
    """Black and white, in the range that these images have."""
    return black_and_white(singles.sample(_IMAGES_FOR_RANGE).arrays()[0])


def _choose_members(labels: np.ndarray, objects: int, rng: np.random.Generator) -> np.ndarray:
    present = len(np.unique(labels))
    if present < objects:
        raise InputError(
            f"A scene of {objects} objects needs {objects} different classes, and these images "
            f"have {present}. Ask for fewer objects, or add images of other classes."
        )
    members = np.arange(len(labels))[:, None]
    while objects == 2:
        # The paper's rule drops the clashes. Only a handful of images can lose every pair.
        pairs = np.column_stack([members, rng.permutation(len(labels))])
        if (differ := labels[pairs[:, 0]] != labels[pairs[:, 1]]).any():
            return pairs[differ]
    for _ in range(objects - 1):
        # Dropping clashes would leave few scenes of many objects, so those partners are redrawn.
        partners, clashing = rng.permutation(len(labels)), np.arange(len(labels))
        while len(clashing):
            clashes = labels[members[clashing]] == labels[partners[clashing], None]
            clashing = clashing[clashes.any(axis=1)]
            partners[clashing] = rng.integers(len(labels), size=len(clashing))
        members = np.column_stack([members, partners])
    return members


def _scatter(
    shape: tuple[int, ...], tile: np.ndarray, size: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    corners, pending = np.zeros((*shape, 2), np.int64), np.arange(shape[0])
    # The first objects can leave no room for the last, and then that scene starts again.
    for _ in range(_RESTARTS if np.prod(size // tile) >= shape[1] else 0):
        stuck = [_place(corners, pending, index, tile, size, rng) for index in range(shape[1])]
        if not len(pending := np.unique(np.concatenate(stuck))):
            return corners
    raise InputError(
        f"{shape[1]} objects of {tile[0]}×{tile[1]} cannot be scattered on {size[0]}×{size[1]} "
        "without overlap. Use a larger canvas or fewer objects."
    )


def _place(
    corners: np.ndarray,
    rows: np.ndarray,
    index: int,
    tile: np.ndarray,
    size: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Places one object of each row clear of those before it, and returns the rows that failed."""
    for _ in range(_PLACEMENT_TRIES):
        corners[rows, index] = rng.integers(size - tile + 1, size=(len(rows), 2))
        gaps = np.abs(corners[rows, :index] - corners[rows, index, None])
        if not len(rows := rows[(gaps < tile).all(axis=-1).any(axis=-1)]):
            break
    return rows
