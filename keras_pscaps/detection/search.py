"""What to look for in a photo: a user's options, filled in with the model's own."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_pscaps.data import boxes
from keras_pscaps.detection.peaks import NO_FRAME, Array
from keras_pscaps.detection.scales import (
    ANY_SIZES,
    FINEST_SCALE,
    HOPEFUL_PIXELS,
    ROUNDING,
    SIZES,
    SURE_SCORE,
    TOLERATED,
    Levels,
    check_sizes,
    extra_levels,
    pyramid,
)
from keras_pscaps.errors import check_positive, check_threshold

if TYPE_CHECKING:
    from keras_pscaps.detection.detections import Detections
    from keras_pscaps.models.info import ModelInfo

# A find below this share of the trained size may have neighbours that are too small for its level.
_SMALL_SHARE = 0.8
# A stream keeps the levels that show its smallest object at up to this share of the trained size.
_LARGE_SHARE = 1.7
# Larger than any box or scale, and still a number that JSON and a graph can hold.
_UNBOUNDED = 1e6
# At this factor, one pixel is larger than any trained object.
_LARGEST_GIVEN_SCALE = 1000
# As shares of a photo's side: a box that is its outline, and an object that it is cropped to.
_FRAME_SHARE, _CROPPED_SHARE = 0.85, 0.75
# An object that fills a smaller level than this is still small at the next.
_FEWEST_PIXELS = 24**2
_FRAMES_BETWEEN_FULL_SEARCHES, _FULL_SEARCHES_REMEMBERED = 60, 3


@dataclass(frozen=True)
class Search:
    """`photo_side` is that of the training photos, or None where `scale` holds for any photo.

    No level is finer than `finest`. With `anywhere`, a find's score is its own, whatever else its
    level shows, and every level of up to `searched_pixels` is needed. See `is_worth_searching` for
    `small_side`, `placed` for `frame_share`, `pyramid` for `follows_view`, and `by_detail` for
    `detailed_side`. A stream sets `kept_scale`, above which it searches only with a reason.
    """

    threshold: float
    scale: float
    photo_side: float | None
    sizes: Sequence[float]
    anywhere: bool = False
    finest: float = _UNBOUNDED
    searched_pixels: int = HOPEFUL_PIXELS
    small_side: float = _UNBOUNDED
    frame_share: float = NO_FRAME
    follows_view: bool = False
    detailed_side: float = 1
    kept_scale: float | None = None

    @classmethod
    def of(
        cls,
        info: "ModelInfo",
        threshold: float | None = None,
        scale: float | None = None,
        sizes: Sequence[float] | None = None,
    ) -> "Search":
        threshold = info["threshold"] if threshold is None else threshold
        check_threshold(threshold)
        anywhere = bool(info.get("plan", {}).get("anywhere"))
        is_bounded = anywhere and sizes is None
        if sizes is None:
            # Every level is searched once for each turn.
            sizes = (1, 1) if info["turns"] else ANY_SIZES if anywhere else SIZES
        check_sizes(sizes)
        if scale is not None:
            check_positive("scale", scale, _LARGEST_GIVEN_SCALE)
        saw_views = anywhere and not _learnt_from_crops(info)
        small_share = info.get("plan", {}).get("small_share", _SMALL_SHARE)
        plan = {} if scale else info.get("plan", {})
        scale = scale or plan.get("scale", 1.0)
        return cls(
            threshold,
            scale,
            plan.get("photo_side"),
            sizes,
            anywhere,
            finest=max(FINEST_SCALE, 2 * TOLERATED * scale) if is_bounded else _UNBOUNDED,
            searched_pixels=info.get("plan", {}).get("searched_pixels", HOPEFUL_PIXELS),
            small_side=small_share * info["grid"]["object_size"] if anywhere else _UNBOUNDED,
            # Shrunk to one object's size, a pale table with a few things on it looks like a card.
            frame_share=_FRAME_SHARE if saw_views else NO_FRAME,
            follows_view=saw_views and is_bounded,
            detailed_side=info.get("plan", {}).get("detailed_side", 1),
        )

    def levels(self, pixels: Array, xp: Any = np) -> Levels:
        """For a photo of so many pixels."""
        scales, needed, hopeful = pyramid(
            pixels, self.scale, self.photo_side, self.sizes, self.follows_view, xp
        )
        # The first level past the finest scale is brought back to it, unless another is near that.
        end = 1 + xp.sum(scales[:-1] * TOLERATED < self.finest * (1 - ROUNDING))
        start, scales = 0, xp.minimum(scales, self.finest)
        if self.anywhere:
            searched = scales * scales * pixels
            needed = searched <= self.searched_pixels
            hopeful |= searched <= HOPEFUL_PIXELS
            start = xp.minimum(xp.sum(searched < _FEWEST_PIXELS), end - 1)
        if self.kept_scale is not None:
            needed, hopeful = scales <= self.kept_scale, xp.zeros_like(hopeful)
        return Levels(scales, needed | (scales <= scales[start]), hopeful).between(start, end)

    def needed_scales(self, size: tuple[int, int]) -> list[float]:
        levels = self.levels(math.prod(size))
        return levels.scales[levels.needed].tolist()

    def shrunk(self, photo_size: Sequence[float]) -> tuple["Search", tuple[int, int]]:
        """The same search for photos that come scaled to its finest level, and their size."""
        factor = min(1, self.scale * 2 ** extra_levels(self.sizes)[0])
        height, width = (max(1, round(side * factor)) for side in photo_size)
        scale, finest = self.scale / factor, self.finest / factor
        search = replace(self, scale=scale, photo_side=None, finest=finest)
        return replace(search, detailed_side=max(1, factor * self.detailed_side)), (height, width)


def _learnt_from_crops(info: "ModelInfo") -> bool:
    plan = info["plan"]
    return info["grid"]["object_size"] >= _CROPPED_SHARE * plan["scale"] * plan["photo_side"]


class StreamSearch:
    """The search for each frame of a clip, which keeps to the levels that its objects have needed.

    The first frame, and one in every so many after it, is searched as a photo is.
    """

    def __init__(self, search: Search, object_size: float) -> None:
        self._search, self._object_size, self._frames = search, object_size, 0
        self._usual = math.inf
        self._scales: deque[float] = deque(maxlen=_FULL_SEARCHES_REMEMBERED)

    def next(self) -> Search:
        if self._frames % _FRAMES_BETWEEN_FULL_SEARCHES == 0:
            self._scales.append(0)
            return self._search
        kept = max(self._scales) or self._usual
        small_side = min(self._search.small_side, _SMALL_SHARE * self._object_size)
        return replace(self._search, kept_scale=kept, small_side=small_side)

    def learn(self, found: "Detections") -> None:
        """From the result of `next`. Until it has seen an object, it expects the trained size."""
        size = found.size[1], found.size[0]
        (*_, usual) = replace(self._search, sizes=(1, 1)).needed_scales(size)
        self._frames, self._usual = self._frames + 1, usual * TOLERATED
        # A box that the frame cuts says nothing of its object's size.
        is_whole = (found.boxes[:, :2] > 1).all(axis=1) & (
            found.boxes[:, 2:] < np.subtract(size, 1)
        ).all(axis=1)
        areas = boxes.areas(found.boxes[is_whole & (found.scores > SURE_SCORE)])
        if len(areas):
            wanted = _LARGE_SHARE * self._object_size / math.sqrt(areas.min())
            self._scales[-1] = max(self._scales[-1], wanted)
