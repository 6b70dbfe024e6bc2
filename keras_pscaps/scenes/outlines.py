"""Tracing an object inside its box, so that pasting it does not bring its background along."""

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.spatial import ConvexHull

from keras_pscaps.data import boxes

MARGIN = 0.2
_SIDE = 56
_LEVELS = 12
_SMALLEST_EXTENT = 0.65
_SMALLEST_FILL = 0.3


def trace_outline(surroundings: Image.Image, box: np.ndarray) -> np.ndarray | None:
    """A convex polygon (N, 2) around the object, stretched to touch every side of its box.

    `surroundings` shows the box with a margin. The object is the region whose colours are commoner
    in the box's middle than in that margin. None means that no such region fills the box.
    """
    factors = _SIDE / np.array(surroundings.size)
    colours = colour_numbers(
        np.asarray(surroundings.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR))
    )
    places = np.stack(np.meshgrid(np.arange(_SIDE), np.arange(_SIDE)), axis=-1) + 0.5
    reach = np.abs(places / factors - boxes.centres(box)) / (boxes.sides(box) / 2)
    inside, region = reach.max(axis=-1) <= 1, np.linalg.norm(reach, axis=-1) < 0.6
    if inside.all() or not region.any():
        return None
    for _ in range(2):
        own, other = commonness(colours, region), commonness(colours, ~inside)
        likely = ndimage.gaussian_filter(own / (own + other + 1e-9), 0.8) > 0.5
        parts, count = ndimage.label(ndimage.binary_opening(likely & inside))
        if not count:
            return None
        region = parts == np.bincount(parts[parts > 0]).argmax()
    points = places[region] / factors
    hull = ConvexHull(points)
    extent = boxes.around(points)
    stretch = boxes.sides(box) / boxes.sides(extent)
    if stretch.max() > 1 / _SMALLEST_EXTENT or hull.volume < _SMALLEST_FILL * boxes.areas(box):
        return None
    return box[:2] + (points[hull.vertices] - extent[:2]) * stretch


def colour_numbers(pixels: np.ndarray) -> np.ndarray:
    """One number for each RGB pixel, which colours that are much alike share."""
    levels = np.moveaxis(pixels.astype(int) * _LEVELS // 256, -1, 0)
    return np.asarray(np.ravel_multi_index(tuple(levels), (_LEVELS,) * 3))


def commonness(colours: np.ndarray, region: np.ndarray) -> np.ndarray:
    """For each pixel, the share of the region's pixels that have about its colour."""
    shares = np.bincount(colours[region], minlength=_LEVELS**3) / region.sum()
    return ndimage.gaussian_filter(shares.reshape((_LEVELS,) * 3), 0.6).ravel()[colours]
