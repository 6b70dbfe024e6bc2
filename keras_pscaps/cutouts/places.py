"""Describing every place in a photo, and telling the places on objects from the rest."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
from scipy import ndimage

# The pixels from one described place to the next.
CELL = 14
# Cells along a side. With the most, an object of 3% of a photo's width nearly fills one.
_FEWEST_CELLS, _MOST_CELLS = 9, 24
_FAINT_EDGE = 0.25
_RIDGE = 3e-3
_COLOUR_WAVES = 192

# Maps RGB pixels, whose sides are multiples of `CELL`, to a row of features for each cell.
Describer: TypeAlias = Callable[[np.ndarray], np.ndarray]


def describe_colours(pixels: np.ndarray) -> np.ndarray:
    """A describer that needs no weights, and knows only colour and roughness."""
    lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2LAB).astype("float32") / (50, 16, 16)
    cells = lab.reshape(-1, CELL, lab.shape[1] // CELL, CELL, 3)
    measures = np.concatenate([cells.mean(axis=(1, 3)), cells.std(axis=(1, 3)) / 2], axis=-1)
    # The product of two such rows falls as a Gaussian of the distance between their measures.
    phases = measures @ np.random.default_rng(0).normal(size=(6, _COLOUR_WAVES))
    return np.concatenate([np.sin(phases), np.cos(phases)], axis=-1).astype("float32")


class Look(NamedTuple):
    """A photo's cells: two descriptions of unit length, and from 0 to 1 how near an edge each is.

    A network's features spread from an object over a plain table, where there is no edge.
    """

    meaning: np.ndarray
    colours: np.ndarray
    near_edges: np.ndarray

    @classmethod
    def of(cls, photo: np.ndarray, describe: Describer) -> "Look":
        side = math.sqrt(photo.shape[0] * photo.shape[1])
        factor = np.clip(side / CELL, _FEWEST_CELLS, _MOST_CELLS) / side
        cells = [max(4, round(length * factor)) for length in photo.shape[:2]]
        pixels = resized(photo, [CELL * count for count in cells])
        meaning, colours = (
            grid / np.linalg.norm(grid, axis=-1, keepdims=True)
            for grid in (describe(pixels), describe_colours(pixels))
        )
        strongest = edges(pixels).reshape(cells[0], CELL, cells[1], CELL).max(axis=(1, 3))
        strongest = ndimage.grey_closing(strongest, 3) + 1e-3
        return cls(meaning, colours, np.minimum(strongest / (_FAINT_EDGE * strongest.max()), 1))


def edges(pixels: np.ndarray) -> np.ndarray:
    """How fast the colour changes at each pixel."""
    lab = cv2.GaussianBlur(cv2.cvtColor(pixels, cv2.COLOR_RGB2LAB).astype("float32"), (0, 0), 1.2)
    return np.linalg.norm(cv2.morphologyEx(lab, cv2.MORPH_GRADIENT, np.ones((3, 3))), axis=-1)


def resized(array: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    shrinks = shape[0] < array.shape[0]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC
    return cv2.resize(array, (shape[1], shape[0]), interpolation=method)


def rim(grid: np.ndarray) -> np.ndarray:
    """Marks the outermost cells."""
    return ~np.pad(np.ones(np.subtract(grid.shape[:2], 2), bool), 1)


def heaviest_part(
    scores: np.ndarray, least: float, weights: np.ndarray | float = 1.0
) -> np.ndarray:
    """Of the connected regions above `least`, the one that is most above it."""
    parts, count = ndimage.label(scores > least)
    if not count:
        return np.asarray(scores == scores.max())
    masses = np.bincount(parts.ravel(), ((scores - least) * weights).ravel())
    return np.asarray(parts == masses[1:].argmax() + 1)


def learn_objects(
    grids: Sequence[np.ndarray], inside: Sequence[np.ndarray], outside: Sequence[np.ndarray]
) -> Callable[[np.ndarray], np.ndarray]:
    """A ridge regression to 1 on objects and 0 elsewhere. It outvotes the guesses that were wrong.

    Every photo weighs the same, so a large wrong guess counts no more than a small one.
    """
    size = grids[0].shape[-1] + 1
    moments, target = _RIDGE * np.eye(size), np.zeros(size)
    for masks in (inside, outside):
        parts = [grid[mask] for grid, mask in zip(grids, masks, strict=True) if mask.any()]
        for part in parts:
            rows = np.pad(part, ((0, 0), (0, 1)), constant_values=1)
            moments += rows.T @ rows / len(rows) / len(parts)
            target += rows.mean(axis=0) / len(parts) * (masks is inside)
    weights = np.linalg.solve(moments, target).astype("float32")
    return lambda grid: grid @ weights[:-1] + weights[-1]
