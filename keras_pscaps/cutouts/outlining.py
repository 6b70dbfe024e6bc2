"""From a rough guess to the object's own outline."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
from scipy import ndimage

from keras_pscaps.cutouts.places import edges, resized, rim

_SIDE = 112
_MARGIN = 0.3
_FAINT_EDGE = 0.2
# An object that fills a crop spans at least this much of each side, and covers this much of it.
_FILLING_SPAN, _FILLING_AREA = 0.6, 0.25
_MORE_THAN_AN_ELLIPSE = 0.84
_LEEWAY = 1.0
_SAME_COLOUR = 20

# Maps RGB pixels, a box and a point on the object to maps that are positive inside possible masks,
# of any size, and to how good each of those masks seems, from 0 to 1.
Outliner: TypeAlias = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Outline(NamedTuple):
    """An object's `box` in its photo, its `mask` within that box, and their `quality`."""

    box: np.ndarray
    mask: np.ndarray
    quality: float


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
    return np.where(inside, 2 * _LEEWAY, -2 * _LEEWAY).astype("float32")[None], np.ones(1)


def outline_guess(photo: np.ndarray, guess: np.ndarray, outliner: Outliner) -> Outline:
    """Of the outliner's masks, the one that holds the most of the guess's edges and no others."""
    guess = guess / np.float32(255)
    region = around(box_of(guess > 0.3), 0)
    strength = _edges_at_size(photo[region]) * guess[region]
    # Flat table around the object is no part of it.
    box = box_of(strength >= _FAINT_EDGE * strength.max()) + corner_of(region)
    region = around(box, _MARGIN)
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
        return float(overlap * (1 - _share_on_rim(mask)))

    fits = np.sqrt(qualities) * [fit(_solid(one, small)) * _steadiness(one) for one in maps]
    return _placed(_solid(maps[fits.argmax()], pixels), region, fits.max())


def outline_box(photo: np.ndarray, box: np.ndarray, outliner: Outliner) -> Outline:
    """The object that fills this box. If no mask does, the whole box is the object."""
    region = around(box, _MARGIN)
    pixels, inner = photo[region], box - corner_of(region)
    within = np.zeros(pixels.shape[:2], bool)
    within[around(inner, 0)] = True
    maps, qualities = outliner(pixels, inner, (inner[:2] + inner[2:]) / 2)
    plain = _like_the_rim(pixels)
    offers = [*zip(maps, qualities, strict=True), (0.5 - plain.astype("float32"), 0.5)]
    best = _placed(within, region, 0.02)
    for one, quality in offers:
        mask = _solid(one, pixels)
        outline = _placed(mask & within, region, 1)
        span = np.min((outline.box[2:] - outline.box[:2]) / (box[2:] - box[:2]))
        area, spill = (np.sum(mask & part) / within.sum() for part in (within, ~within))
        # A mask of nearly the whole box has mostly taken the background too.
        fit = quality * span**2 * (1 - spill) * (0.3 if area > _MORE_THAN_AN_ELLIPSE else 1)
        fit *= max(0.3, 1 - 3 * np.sum(mask & plain) / max(mask.sum(), 1))
        if span >= _FILLING_SPAN and area >= _FILLING_AREA and fit > best.quality:
            best = outline._replace(quality=fit)
    return best._replace(quality=1)


def outline_crop(photo: np.ndarray, outliner: Outliner) -> Outline:
    """The object that fills this photo. It gets a margin of the colour of the photo's corners."""
    margin = round(_MARGIN * max(photo.shape[:2]))
    colour = np.median(photo[[0, 0, -1, -1], [0, -1, 0, -1]], axis=0).tolist()
    framed = cv2.copyMakeBorder(
        photo, margin, margin, margin, margin, cv2.BORDER_CONSTANT, value=colour
    )
    outline = outline_box(framed, margin + np.array([0, 0, *photo.shape[1::-1]]), outliner)
    return outline._replace(box=outline.box - margin)


def outline_mask(mask: np.ndarray) -> Outline:
    return _placed(mask, (slice(0, None), slice(0, None)), 1)


def _edges_at_size(pixels: np.ndarray) -> np.ndarray:
    shape = np.maximum(np.multiply(pixels.shape[:2], 2 * _SIDE) // max(pixels.shape[:2]), 4)
    found = edges(resized(pixels, np.minimum(shape, pixels.shape[:2])))
    return resized(found, pixels.shape[:2])


def _solid(logits: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """A mask's main parts. A hole stays only if the colour from around the mask shows in it."""
    parts, count = ndimage.label(resized(logits, pixels.shape[:2]) > 0)
    if not count:
        return np.asarray(parts > 0)
    sizes = np.bincount(parts.ravel())[1:]
    mask = np.isin(parts, 1 + np.flatnonzero(sizes >= 0.2 * sizes.max()))
    filled = ndimage.binary_fill_holes(mask)
    holes = filled & ~mask
    if holes.any() and not filled.all():
        unlike = np.abs(np.median(pixels[holes], axis=0) - np.median(pixels[~filled], axis=0))
        return mask if unlike.max() < _SAME_COLOUR and holes.sum() > 0.1 * mask.sum() else filled
    return mask


def _like_the_rim(pixels: np.ndarray) -> np.ndarray:
    """Marks what has the usual colour of the picture's rim, and is joined to that rim."""
    edge = rim(pixels)
    alike = np.abs(pixels - np.median(pixels[edge], axis=0)).max(axis=-1) < 2 * _SAME_COLOUR
    return np.asarray(ndimage.binary_propagation(edge & alike, mask=alike))


def _steadiness(logits: np.ndarray) -> float:
    """Near 1 if the mask has a sharp edge, and lower if it fades out."""
    return int(np.sum(logits > _LEEWAY)) / max(int(np.sum(logits > -_LEEWAY)), 1)


def _share_on_rim(mask: np.ndarray) -> float:
    return float(np.mean([mask[0], mask[-1], mask[:, 0], mask[:, -1]]))


def _middle(mass: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    place = np.add(np.unravel_index(mass.argmax(), mass.shape), 0.5)
    return np.asarray(place / mass.shape * pixels.shape[:2])[::-1]


def box_of(mask: np.ndarray) -> np.ndarray:
    left, top, width, height = cv2.boundingRect(mask.astype("uint8"))
    return np.array([left, top, left + max(width, 1), top + max(height, 1)])


def around(box: np.ndarray, margin: float) -> tuple[slice, slice]:
    reach = margin * max(box[2:] - box[:2])
    left, top, right, bottom = np.maximum(box + reach * np.array([-1, -1, 1, 1]), 0).round()
    return slice(int(top), int(bottom)), slice(int(left), int(right))


def corner_of(region: tuple[slice, slice]) -> np.ndarray:
    return np.tile([region[1].start, region[0].start], 2)


def _placed(mask: np.ndarray, region: tuple[slice, slice], quality: float) -> Outline:
    box = box_of(mask)
    return Outline(box + corner_of(region), mask[around(box, 0)], float(quality * mask.any()))
