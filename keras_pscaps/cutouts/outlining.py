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
_FILLING_SPAN, _FILLING_AREA = 0.6, 0.2
_AMPLE_SPAN, _CROP_MARGIN = 0.72, 0.2
# A box touches its object, and a crop mostly has a little room around it.
_SLACK, _CROP_SLACK = 0.02, -0.03
_JUDGED_SIDE, _SMOOTHING = 144, 1.5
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


def outline_box(
    photo: np.ndarray, box: np.ndarray, outliner: Outliner, slack: float = _SLACK
) -> Outline:
    """The object that fills this box. If no mask does, the whole box is the object.

    A mask should end within `slack` times the box's sides beyond it.
    """
    region = around(box, _MARGIN)
    inner = box - corner_of(region)
    within = np.zeros(photo[region].shape[:2], bool)
    within[around(inner, 0)] = True
    pixels = _with_full_contrast(photo[region], within)
    maps, _ = outliner(pixels, inner, (inner[:2] + inner[2:]) / 2)
    small = resized(pixels, (_JUDGED_SIDE,) * 2)
    by_colour = np.where(_like_the_rim(small), -4 * _LEEWAY, 4 * _LEEWAY).astype("float32")
    offers = [
        cv2.GaussianBlur(resized(one, small.shape), (0, 0), _SMOOTHING)
        for one in (*maps, by_colour)
    ]
    judge = _FillingJudge(small, inner * _JUDGED_SIDE / np.tile(pixels.shape[1::-1], 2), slack)
    fits = [judge.fit(_solid(one, small)) * _steadiness(one) ** 0.5 for one in offers]
    mask = _solid(offers[np.argmax(fits)], pixels) & within if max(fits) else within
    return _placed(mask, region, 1)


class _FillingJudge:
    """How likely a mask is to be that of the object which fills a box.

    The outliner's own opinion is not asked, since it thinks well of a whole crop.
    """

    def __init__(self, pixels: np.ndarray, box: np.ndarray, slack: float) -> None:
        reach = slack * (box[2:] - box[:2])
        self.within, self.nearby = around(box, 0), around(box + np.append(-reach, reach), 0)
        strength = edges(pixels)
        self.strength = np.minimum(strength / (np.percentile(strength[self.within], 95) + 1), 1)

    def fit(self, mask: np.ndarray) -> float:
        """It is high for a large, smooth mask that follows edges and ends within the box."""
        shown = mask[self.within]
        if not shown.size or shown.mean() < _FILLING_AREA:
            return 0
        sides = box_of(shown)[2:] - box_of(shown)[:2]
        if (span := np.min(sides / shown.shape[::-1])) < _FILLING_SPAN:
            return 0
        border = mask & ~ndimage.binary_erosion(mask)
        smoothness = min(1, 1.5 * sides.sum() / border.sum())
        size = min(span, _AMPLE_SPAN) ** 3 * shown.mean() ** 0.5
        apart = 1 - _share_on_rim(mask[self.nearby])
        return float(self.strength[border].mean() * size * (apart * smoothness) ** 2)


def outline_crop(photo: np.ndarray, outliner: Outliner) -> Outline:
    """The object that fills this photo. In a plain margin, the whole photo would be the object."""
    margin = round(_CROP_MARGIN * max(photo.shape[:2]))
    framed = cv2.copyMakeBorder(photo, margin, margin, margin, margin, cv2.BORDER_REPLICATE)
    box = margin + np.array([0, 0, *photo.shape[1::-1]])
    outline = outline_box(framed, box, outliner, _CROP_SLACK)
    return outline._replace(box=outline.box - margin)


def outline_mask(mask: np.ndarray) -> Outline:
    return _placed(mask, (slice(0, None), slice(0, None)), 1)


def _with_full_contrast(pixels: np.ndarray, within: np.ndarray) -> np.ndarray:
    darkest, lightest = np.percentile(pixels[within], [1, 99])
    levels = (np.arange(256) - darkest) * 255 / max(lightest - darkest, 2 * _SAME_COLOUR)
    return np.clip(levels, 0, 255).astype("uint8")[pixels]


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
    return float(np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean())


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
