"""From maps of windows to objects: peaks, their boxes, and one object for each place.

Each rule is written once, for the detector and for its exports. It takes its array functions as
`xp`, which is NumPy here and `keras.ops` inside an export's graph. A map holds, for each window,
its best score, that class's number, its four box numbers and its angle.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from keras_pscaps.data import boxes
from keras_pscaps.windows import WindowGrid

Array: TypeAlias = Any

# Two finds whose boxes overlap by more than this are one object, whatever their classes.
_SAME_OBJECT_IOU = 0.55
_PART_SHARE = 0.7
# A fine level may be surer of a part than a coarse one is of the whole. This is the lead in score
# that a likely find gets there for each doubling of its side.
_LEAD_OF_A_WHOLE, _LIKELY_SCORE = 0.06, 0.5
# A score falls by about a twentieth for each halving of a small box's side.
_WEIGHT_OF_DETAIL = 0.08
_NARROWEST_BOX = 1
_COMPARED_AT_ONCE = 64
# No box spans this share of its picture.
NO_FRAME = 2.0


class Finds(NamedTuple):
    """Objects as arrays: `labels` (N,), `scores` (N,), `boxes` (N, 4) and `angles` (N,)."""

    labels: np.ndarray
    scores: np.ndarray
    boxes: np.ndarray
    angles: np.ndarray

    def rows(self, rows: np.ndarray) -> "Finds":
        return Finds(*(values[rows] for values in self))

    def best_first(self) -> "Finds":
        return self.rows(np.argsort(-self.scores, kind="stable"))


def peak_scores(windows: Array, least: float, xp: Any = np) -> Array:
    """A map's scores, with 0 where a neighbour or `least` is higher."""
    scores = windows[..., 0]
    padded = xp.pad(scores, [[1, 1], [1, 1]])
    down = xp.maximum(xp.maximum(padded[:-2], padded[1:-1]), padded[2:])
    around = xp.maximum(xp.maximum(down[:, :-2], down[:, 1:-1]), down[:, 2:])
    return xp.where(scores >= xp.maximum(around, least), scores, 0.0)


def placed(
    peaks: Array, cells: Array, grid: WindowGrid, edges: Array, frame_share: float, xp: Any = np
) -> tuple[Array, Array]:
    """The boxes of the windows `peaks` at the (x, y) `cells`, and whether each can be an object's.

    `edges` is the searched picture's (width, height, width, height). A box that spans `frame_share`
    of both is the picture's own outline.
    """
    centres = grid.offset + grid.stride * cells + grid.step_unit * peaks[:, 2:4]
    halves = grid.object_size / 2 * xp.exp(xp.clip(peaks[:, 4:6], -8, 8))
    corners = xp.concatenate([centres - halves, centres + halves], axis=1)
    corners = xp.minimum(xp.maximum(corners, 0.0), edges)
    sides = corners[:, 2:] - corners[:, :2]
    is_inside = xp.min(sides / edges[:2], axis=1) < frame_share
    return corners, (xp.min(sides, axis=1) >= _NARROWEST_BOX) & is_inside


def _area(box: Array) -> Array:
    return (box[..., 2] - box[..., 0]) * (box[..., 3] - box[..., 1])


def precedence(scores: Array, corners: Array, xp: Any = np) -> Array:
    """Of two levels' finds that claim one object, the one with the higher value is kept."""
    doublings = xp.log2(xp.maximum(_area(corners), 1.0)) / 2
    return scores + xp.where(scores > _LIKELY_SCORE, _LEAD_OF_A_WHOLE * doublings, 0.0)


def by_detail(scores: Array, corners: Array, detailed_side: float, xp: Any = np) -> Array:
    """Lowers the scores of boxes under so many pixels a side, where unlike things look alike."""
    share = xp.sqrt(xp.maximum(_area(corners), 1.0)) / detailed_side
    return scores * xp.minimum(share, 1.0) ** _WEIGHT_OF_DETAIL


def claims(first: Array, second: Array, across_levels: Array, xp: Any = np) -> Array:
    """Above zero where two boxes show one object. The arguments broadcast.

    One level of the pyramid may take a part of what another found for an object. So where
    `across_levels` is 1, it is enough that one box lies mostly within the other.
    """

    def shared_side(axis: int) -> Array:
        start = xp.maximum(first[..., axis], second[..., axis])
        return xp.maximum(xp.minimum(first[..., axis + 2], second[..., axis + 2]) - start, 0.0)

    shared, areas = shared_side(0) * shared_side(1), (_area(first), _area(second))
    as_same = shared - _SAME_OBJECT_IOU * (areas[0] + areas[1] - shared)
    return xp.maximum(as_same, across_levels * (shared - _PART_SHARE * xp.minimum(*areas)))


def find_peaks(
    windows: np.ndarray,
    grid: WindowGrid,
    least: float,
    size: tuple[int, int],
    frame_share: float = NO_FRAME,
) -> Finds:
    """The finds in the map of a picture of this (width, height)."""
    if windows[..., 0].max() < least:  # as on most levels of most photos
        return Finds(np.zeros(0, np.int64), np.zeros(0), np.zeros((0, 4)), np.zeros(0))
    rows, columns = np.nonzero(peak_scores(windows, least))
    peaks = windows[rows, columns].astype(float)
    cells = np.stack([columns, rows], axis=1)
    corners, is_object = placed(peaks, cells, grid, np.tile(size, 2), frame_share)
    return Finds(peaks[:, 1].astype(np.int64), peaks[:, 0], corners, peaks[:, -1]).rows(is_object)


def one_for_each_object(finds: Finds, levels: np.ndarray | None = None) -> Finds:
    """Sorts the finds, best first, and drops each whose object a better one has claimed.

    `levels` numbers the pyramid level of each. With it, better is by `precedence`.
    """
    merits = finds.scores if levels is None else precedence(finds.scores, finds.boxes)
    order = np.argsort(-merits, kind="stable")
    finds, levels = finds.rows(order), np.zeros(len(order)) if levels is None else levels[order]
    # Only boxes that start within one box's width can overlap, which keeps huge photos quick.
    by_left = np.argsort(finds.boxes[:, 0])
    lefts, widest = finds.boxes[by_left, 0], boxes.sides(finds.boxes)[:, 0].max(initial=0)
    starts, ends = np.searchsorted(lefts, [finds.boxes[:, 0] - widest, finds.boxes[:, 2]])
    kept = np.ones(len(lefts), bool)
    for first in range(0, len(kept), _COMPARED_AT_ONCE):
        rows = first + np.flatnonzero(kept[first : first + _COMPARED_AT_ONCE])
        places = starts[rows, None] + np.arange((ends - starts)[rows].max(initial=0))
        near = by_left.take(places, mode="clip")
        across_levels = levels[near] != levels[rows, None]
        is_claimed = claims(finds.boxes[rows, None], finds.boxes[near], across_levels) > 0
        is_claimed &= near > rows[:, None]
        for row, others, claimed in zip(rows, near, is_claimed, strict=True):
            if kept[row]:
                kept[others[claimed]] = False
    return finds.rows(kept).best_first()
