"""From a rough guess to the object's own outline."""

import cv2
import numpy as np
from scipy import ndimage

from keras_pscaps.cutouts.masks import (
    LEEWAY,
    MARGIN,
    Outline,
    Outliner,
    around,
    box_of,
    corner_of,
    placed,
    share_on_rim,
    solid,
    steadiness,
)
from keras_pscaps.cutouts.places import edges, resized

_SIDE = 112
_FAINT_EDGE = 0.2


def outline_by_colour(
    pixels: np.ndarray, box: np.ndarray, point: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """An outliner that needs no weights: GrabCut (Rother and others, 2004)."""
    small, factors = resized(pixels, (_SIDE, _SIDE)), _SIDE / np.array(pixels.shape[1::-1])
    left, top, right, bottom = np.clip(box * np.tile(factors, 2), 1, _SIDE - 1).round().astype(int)
    states = np.full((_SIDE, _SIDE), cv2.GC_BGD, "uint8")
    states[top:bottom, left:right] = cv2.GC_PR_FGD
    cv2.circle(states, (point * factors).astype(int).tolist(), 2, [cv2.GC_FGD], cv2.FILLED)
    cv2.setRNGSeed(0)
    models = np.zeros((1, 65)), np.zeros((1, 65))
    cv2.grabCut(small, states, (0, 0, 1, 1), *models, 2, cv2.GC_INIT_WITH_MASK)
    inside = ndimage.binary_fill_holes(np.isin(states, (cv2.GC_FGD, cv2.GC_PR_FGD)))
    return np.where(inside, 2 * LEEWAY, -2 * LEEWAY).astype("float32")[None], np.ones(1)


def outline_guess(photo: np.ndarray, guess: np.ndarray, outliner: Outliner) -> Outline:
    """Of the outliner's masks, the one that holds the most of the guess's edges and no others."""
    guess = guess / np.float32(255)
    region = around(box_of(guess > 0.3), 0)
    strength = _edges_at_size(photo[region]) * guess[region]
    # Flat table around the object is no part of it.
    box = box_of(strength >= _FAINT_EDGE * strength.max()) + corner_of(region)
    region = around(box, MARGIN)
    pixels, guess = photo[region], resized(guess[region], (_SIDE, _SIDE)).clip(0, 1)
    small = resized(pixels, (_SIDE, _SIDE))
    weights = ndimage.gaussian_filter(edges(small), 2)
    weights = np.minimum(weights, 2 * _FAINT_EDGE * weights.max()) ** 2 + 1e-3
    point = _middle(ndimage.gaussian_filter(guess * weights**0.5, _SIDE / 10), pixels)
    maps, qualities = outliner(pixels, box - corner_of(region), point)

    def fit(mask: np.ndarray) -> float:
        grown = ndimage.binary_dilation(mask, iterations=7)
        shared = np.sum(weights * guess * grown)
        overlap = shared / (np.sum(weights * guess) + np.sum(weights * (1 - guess) * mask) + 1e-9)
        return float(overlap * (1 - share_on_rim(mask)))

    fits = np.sqrt(qualities) * [fit(solid(one, small)) * steadiness(one) for one in maps]
    return placed(solid(maps[fits.argmax()], pixels), region, fits.max())


def _edges_at_size(pixels: np.ndarray) -> np.ndarray:
    shape = np.maximum(np.multiply(pixels.shape[:2], 2 * _SIDE) // max(pixels.shape[:2]), 4)
    found = edges(resized(pixels, np.minimum(shape, pixels.shape[:2])))
    return resized(found, pixels.shape[:2])


def _middle(mass: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    place = np.add(np.unravel_index(mass.argmax(), mass.shape), 0.5)
    return np.asarray(place / mass.shape * pixels.shape[:2])[::-1]
