"""Lines and zones, and the moments at which one object passes them."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from keras_pscaps.errors import InputError
from keras_pscaps.tracking.tracker import Moment

# A centre must get this share of its object's size past a border, since boxes tremble.
_MARGIN = 0.1
# One that rests for this many frames has shown how much it trembles, and may need less.
_RESTING_FRAMES, _RESTING_MARGIN = 8, 0.015

Point = Sequence[float]


def _points(kind: str, numbers: object) -> np.ndarray:
    try:
        points = np.array(numbers, float).reshape(-1, 2)
    except (TypeError, ValueError):
        points = np.array([[np.nan]])
    if not np.isfinite(points).all():
        raise InputError(f"A {kind} takes pairs of x and y, in pixels. Received: {numbers!r}")
    return points


class Line:
    """Drawn from left to right, "in" is upwards. Drawn downwards, "in" is to the right."""

    def __init__(self, name: str, numbers: object) -> None:
        self.name, self.points = name, _points("line", numbers)
        if len(self.points) != 2 or (self.points[0] == self.points[1]).all():
            raise InputError(
                f"A line takes two different points, as x0 y0 x1 y1. Received: {numbers!r}"
            )
        self._along = self.points[1] - self.points[0]
        self.inwards = self._along[::-1] * [1, -1] / np.hypot(*self._along)
        self._normal, self._offset = self.inwards.tolist(), float(self.inwards @ self.points[0])

    def depth(self, point: Point) -> float:
        return point[0] * self._normal[0] + point[1] * self._normal[1] - self._offset

    def is_passed(self, before: Point, after: Point) -> bool:
        """Whether a step from one side to the other goes between the ends, and not around."""
        share = self.depth(before) / (self.depth(before) - self.depth(after))
        meeting = np.add(before, share * np.subtract(after, before)) - self.points[0]
        return bool(0 <= meeting @ self._along <= self._along @ self._along)


class Zone:
    """A rectangle from two opposite corners, or a polygon from three corners or more."""

    def __init__(self, name: str, numbers: object) -> None:
        self.name, points = name, _points("zone", numbers)
        if len(points) == 2:
            points = np.array([points[0], points.diagonal(), points[1], points[::-1].diagonal()])
        self.points = points.astype(np.float32)
        if len(points) < 3 or not cv2.contourArea(cv2.convexHull(self.points)):
            raise InputError(
                "A zone takes two opposite corners of a rectangle, or three or more corners of a "
                f"shape that has an area. Received: {numbers!r}"
            )

    def depth(self, point: Point) -> float:
        return cv2.pointPolygonTest(self.points, point, measureDist=True)

    def is_passed(self, before: Point, after: Point) -> bool:
        return True


Border = Line | Zone


def check_in_view(border: Border, size: tuple[int, int]) -> None:
    height, width = size
    least, most = border.points.min(axis=0), border.points.max(axis=0)
    is_outside = (most <= 0).any() or (least >= (width, height)).any()
    if is_outside or most.max() <= 1:
        raise InputError(
            f"No object can reach {border.name}. Give its points in pixels from the top left of "
            f"the upright frame, which is {width} wide and {height} high."
        )


class Passing(NamedTuple):
    moment: Moment
    border: Border
    is_inwards: bool


class Passage:
    """One object's way past one border. To appear in a zone is to enter it."""

    def __init__(self, border: Border, point: Point, now: Moment) -> None:
        self._border, self._point, self._was_clear = border, point, False
        self._is_in = self._counted_in = border.depth(point) > 0
        self._passed: Moment | None = None
        self._depths: deque[float] = deque(maxlen=_RESTING_FRAMES)
        self.passings = [Passing(now, border, True)] * (self._is_in and isinstance(border, Zone))

    def move(self, point: Point, size: float, now: Moment) -> None:
        depth = self._border.depth(point)
        if (depth > 0) != self._is_in:
            self._is_in = depth > 0
            self._passed = now if self._border.is_passed(self._point, point) else None
        self._point = point
        self._depths.append(depth)
        if abs(depth) > _MARGIN * size or (self._was_clear and self._rests_clear(size)):
            self._was_clear = True
            self._count()

    def _rests_clear(self, size: float) -> bool:
        depths = np.array(self._depths) * (1 if self._is_in else -1)
        is_known = len(depths) == _RESTING_FRAMES
        return is_known and bool(depths.mean() - 2 * depths.std() > _RESTING_MARGIN * size)

    def end(self, gone: Moment | None) -> None:
        """`gone` is None for an object that is still in view when the clip ends."""
        if self._was_clear:
            self._count()
        if gone and self._counted_in and isinstance(self._border, Zone):
            self.passings.append(Passing(gone, self._border, False))

    def _count(self) -> None:
        if self._is_in != self._counted_in and self._passed:
            self.passings.append(Passing(self._passed, self._border, self._is_in))
        self._counted_in = self._is_in
