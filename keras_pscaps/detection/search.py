"""What to look for in a photo: a user's options, filled in with the model's own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from keras_pscaps.detection.scales import (
    ALWAYS_SEARCHED_PIXELS,
    ANY_SIZES,
    FINEST_SCALE,
    SIZES,
    TOLERATED,
    Level,
    check_sizes,
    extra_levels,
    pyramid,
)
from keras_pscaps.errors import check_positive, check_threshold

if TYPE_CHECKING:
    from keras_pscaps.models.info import ModelInfo


@dataclass(frozen=True)
class Search:
    """`photo_side` is that of the training photos, or None where `scale` holds for any photo.

    No level is finer than `finest`. With `anywhere`, a find's score is its own, whatever else its
    level shows.
    """

    threshold: float
    scale: float
    photo_side: float | None
    sizes: Sequence[float]
    anywhere: bool = False
    finest: float = math.inf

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
            check_positive("scale", scale)
        plan = {} if scale else info.get("plan", {})
        scale = scale or plan.get("scale", 1.0)
        finest = max(FINEST_SCALE, 2 * TOLERATED * scale) if is_bounded else math.inf
        return cls(threshold, scale, plan.get("photo_side"), sizes, anywhere, finest)

    def levels(self, size: tuple[int, int]) -> list[Level]:
        levels = pyramid(size, self.scale, self.photo_side, self.sizes)
        if not self.anywhere:
            return levels
        largest = max(math.sqrt(ALWAYS_SEARCHED_PIXELS / math.prod(size)), levels[0].scale)
        return [Level(scale, scale <= largest) for scale, _ in levels if scale <= self.finest]

    def needed_scales(self, size: tuple[int, int]) -> list[float]:
        return [level.scale for level in self.levels(size) if level.needed]

    def shrunk(self, photo_size: Sequence[float]) -> tuple["Search", tuple[int, int]]:
        """The same search for photos that come scaled to its finest level, and their size."""
        factor = min(1, self.scale * 2 ** extra_levels(self.sizes)[0])
        height, width = (max(1, round(side * factor)) for side in photo_size)
        scale, finest = self.scale / factor, self.finest / factor
        return replace(self, scale=scale, photo_side=None, finest=finest), (height, width)
