"""Matching finds to true objects, and the average precision of the result, by COCO's rules."""

from typing import NamedTuple

import numpy as np

from keras_pscaps.data import boxes
from keras_pscaps.data.box_data import Photo

IOUS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
FALSE = -1


class Ranking(NamedTuple):
    """One class's finds over all photos, best first, and whether each was right."""

    scores: np.ndarray
    right: np.ndarray
    objects: int

    def precisions(self) -> np.ndarray:
        """At each of `RECALLS`, the best precision at that recall or more."""
        hits = np.cumsum(self.right)
        precision = np.append(hits / np.arange(1, len(hits) + 1), 0)
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        return envelope[np.searchsorted(hits / self.objects, RECALLS)]


def box_fit(found: np.ndarray, photo: Photo) -> np.ndarray:
    """IoU with each true box. With a crowd, it is the share of the find that lies within."""
    within = boxes.overlaps(found, photo.boxes) / np.maximum(boxes.areas(found), 1e-12)[:, None]
    return np.where(photo.crowd, within, boxes.iou(found, photo.boxes))


def point_fit(points: np.ndarray, photo: Photo) -> np.ndarray:
    """From 1 to 2 where a true box holds the point, by nearness to its centre, and else 0."""
    distances = np.linalg.norm(points[:, None] - boxes.centres(photo.boxes), axis=-1)
    return boxes.contain(photo.boxes, points) * (1 + 1 / (1 + distances))


def match(fit: np.ndarray, least: float, photo: Photo) -> np.ndarray:
    """For finds in order of score, the row of the true object that each claims, or `FALSE`.

    A find takes the best free object that counts, or failing that one that does not count.
    """
    claimed, free = np.full(len(fit), FALSE), np.ones(fit.shape[1], bool)
    preference = np.where(fit >= least, fit + 10 * photo.counted, 0)
    for row in np.flatnonzero(preference.any(axis=1)):
        if (options := preference[row] * free).any():
            # Of equal fits, COCO takes the last.
            claimed[row] = best = len(options) - 1 - options[::-1].argmax()
            free[best] = photo.crowd[best]
    return claimed
