"""Whether mirroring or turning images makes one class look like another.

Images are compared by their colours and the directions of their edges, so no network is needed.
"""

from collections.abc import Callable

import numpy as np
from PIL import Image

Change = Callable[[np.ndarray], np.ndarray]

_SIDE = 32
_DIRECTIONS = 12
# A change merges two classes if it closes this share of the gap between them.
_CLOSED = 0.6
_CLEARLY_NEARER, _NEARER = 0.85, 0.9
_FEWEST_TO_TRUST = 5
_WELL_NAMED = 0.8


def mirrored(images: np.ndarray) -> np.ndarray:
    return images[:, :, ::-1]


def merged_classes(
    images: np.ndarray, labels: np.ndarray, change: Change, undo: Change | None = None
) -> list[tuple[int, int]]:
    """The pairs of labels, each in order, of which `change` makes one look like the other.

    The changed images must be about as near to the other class as its own images are, and clearly
    nearer than they were. Among a few photos that can be chance, so `undo`, which is `change` by
    default, must bring the other class nearer too. `images` is uint8 (N, H, W, C); give at most
    about 2,000.
    """
    classes = np.unique(labels)
    before, after, undone = (
        np.stack([np.median(distances[labels == label], axis=0) for label in classes])
        for distances in _distances(images, labels, change, undo or change)
    )
    # A class with one image has no neighbour of its own.
    within = np.nan_to_num(np.diag(before), posinf=0)
    with np.errstate(invalid="ignore"):
        merges = (
            (before - after > _CLOSED * (before - within))
            & (after < _CLEARLY_NEARER * before)
            & (after < np.diag(after)[:, None])
            & (undone < _NEARER * before).T
        )
    pairs = np.argwhere(np.triu(merges | merges.T, 1))
    return [(int(classes[first]), int(classes[second])) for first, second in pairs]


def keeps_classes(images: np.ndarray, labels: np.ndarray, change: Change) -> bool:
    """Whether the changed images of every class clearly still look like that class."""
    _, rows, counts = np.unique(labels, return_inverse=True, return_counts=True)
    is_named = _distances(images, labels, change)[1].argmin(axis=1) == rows
    shares = np.bincount(rows, is_named) / counts
    return bool(counts.min() >= _FEWEST_TO_TRUST and shares.min() >= _WELL_NAMED)


def _distances(images: np.ndarray, labels: np.ndarray, *changes: Change) -> list[np.ndarray]:
    """From each image to the nearest other one of each class, as it is and after each change."""
    gallery, nearest = _described(images), []
    for queries in (gallery, *(_described(change(images)) for change in changes)):
        squares = (queries**2).sum(1)[:, None] + (gallery**2).sum(1) - 2 * queries @ gallery.T
        distances = np.sqrt(np.maximum(squares, 0))
        np.fill_diagonal(distances, np.inf)
        nearest.append(np.stack([distances[:, labels == k].min(1) for k in np.unique(labels)], 1))
    return nearest


def _described(images: np.ndarray) -> np.ndarray:
    small = np.stack([[_shrunk(plane) for plane in np.moveaxis(x, -1, 0)] for x in images]) / 255
    down, across = np.gradient(small.mean(axis=1), axis=(1, 2))
    directions = np.linspace(0, 2 * np.pi, _DIRECTIONS, endpoint=False, dtype="float32")
    turns = np.arctan2(down, across)[:, None] - directions[:, None, None]
    edges = (down**2 + across**2)[:, None] * np.maximum(np.cos(turns), 0) ** 8
    # The coarser grids still match when an object has moved.
    parts = [_pooled(edges, cells) for cells in (1, 2, 4)]
    parts = [np.sqrt(part / (part.sum(axis=1, keepdims=True) + 1e-9)) for part in parts]
    colours = _pooled(small, 4)
    return np.hstack([*parts, 3 * colours / np.sqrt(colours.shape[1])]).astype("float64")


def _shrunk(plane: np.ndarray) -> np.ndarray:
    image = Image.fromarray(np.ascontiguousarray(plane))
    return np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR), "float32")


def _pooled(maps: np.ndarray, cells: int) -> np.ndarray:
    side = _SIDE // cells
    return maps.reshape(len(maps), -1, cells, side, cells, side).mean((3, 5)).reshape(len(maps), -1)
