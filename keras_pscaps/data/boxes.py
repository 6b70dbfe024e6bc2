"""Geometry of boxes, each a row of (left, top, right, bottom) in pixels from the top left."""

import numpy as np


def sides(boxes: np.ndarray) -> np.ndarray:
    """(width, height) of each box."""
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0)


def areas(boxes: np.ndarray) -> np.ndarray:
    lengths = sides(boxes)
    return lengths[..., 0] * lengths[..., 1]


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def corners(boxes: np.ndarray) -> np.ndarray:
    """The four (x, y) corners of each box, clockwise."""
    return boxes[..., [[0, 1], [2, 1], [2, 3], [0, 3]]]


def around(points: np.ndarray) -> np.ndarray:
    """The box around each set of (x, y) points."""
    return np.concatenate([points.min(axis=-2), points.max(axis=-2)], axis=-1)


def clipped(boxes: np.ndarray, height: float, width: float) -> np.ndarray:
    return np.clip(boxes, 0, [width, height, width, height])


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The area that each of the first boxes shares with each of the second."""
    starts = np.maximum(first[:, None, :2], second[:, :2])
    return np.maximum(np.minimum(first[:, None, 2:], second[:, 2:]) - starts, 0).prod(axis=-1)


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union, of each of the first boxes with each of the second."""
    shared = overlaps(first, second)
    return shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-12)


def contain(boxes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """For each (x, y) point, which boxes hold it."""
    within = (boxes[:, :2] <= points[:, None]) & (points[:, None] <= boxes[:, 2:])
    return within[..., 0] & within[..., 1]
