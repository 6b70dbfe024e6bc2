"""The outline of an object that fills a given box, or a tight crop."""

import cv2
import numpy as np
from scipy import ndimage

from keras_pscaps.cutouts.masks import (
    LEEWAY,
    MARGIN,
    SAME_COLOUR,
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
from keras_pscaps.cutouts.places import edges, resized, rim
from keras_pscaps.data import boxes

# An object that fills a crop spans at least this much of each side, and covers this much of it.
_FILLING_SPAN, _FILLING_AREA = 0.6, 0.2
_AMPLE_SPAN, _CROP_MARGIN = 0.72, 0.2
# A box touches its object, and a crop mostly has a little room around it.
_SLACK, _CROP_SLACK = 0.02, -0.03
_JUDGED_SIDE, _SMOOTHING = 144, 1.5
# A box that is narrower than this share of its surroundings has too few pixels to judge.
_THINNEST_SHARE = 0.02


def outline_box(
    photo: np.ndarray, box: np.ndarray, outliner: Outliner, slack: float = _SLACK
) -> Outline:
    """The object that fills this box. If no mask does, the whole box is the object.

    A mask should end within `slack` times the box's sides beyond it.
    """
    region = around(box, MARGIN)
    inner = box - corner_of(region)
    within = np.zeros(photo[region].shape[:2], bool)
    within[around(inner, 0)] = True
    if boxes.sides(box).min() < _THINNEST_SHARE * max([*within.shape, _JUDGED_SIDE]):
        return placed(within, region, 1)
    pixels = _with_full_contrast(photo[region], within)
    maps, _ = outliner(pixels, inner, boxes.centres(inner))
    small = resized(pixels, (_JUDGED_SIDE,) * 2)
    by_colour = np.where(_like_the_rim(small), -4 * LEEWAY, 4 * LEEWAY).astype("float32")
    offers = [
        cv2.GaussianBlur(resized(one, small.shape), (0, 0), _SMOOTHING)
        for one in (*maps, by_colour)
    ]
    judge = _FillingJudge(small, inner * _JUDGED_SIDE / np.tile(pixels.shape[1::-1], 2), slack)
    fits = [judge.fit(solid(one, small)) * steadiness(one) ** 0.5 for one in offers]
    mask = solid(offers[np.argmax(fits)], pixels) & within if max(fits) else within
    return placed(mask, region, 1)


def outline_crop(photo: np.ndarray, outliner: Outliner) -> Outline:
    """The object that fills this photo. In a plain margin, the whole photo would be the object."""
    margin = round(_CROP_MARGIN * max(photo.shape[:2]))
    framed = cv2.copyMakeBorder(photo, margin, margin, margin, margin, cv2.BORDER_REPLICATE)
    box = margin + np.array([0, 0, *photo.shape[1::-1]])
    outline = outline_box(framed, box, outliner, _CROP_SLACK)
    return outline._replace(box=outline.box - margin)


class _FillingJudge:
    """How likely a mask is to be that of the object which fills a box.

    The outliner's own opinion is not asked, since it thinks well of a whole crop.
    """

    def __init__(self, pixels: np.ndarray, box: np.ndarray, slack: float) -> None:
        reach = slack * boxes.sides(box)
        self.within, self.nearby = around(box, 0), around(box + np.append(-reach, reach), 0)
        strength = edges(pixels)
        self.strength = np.minimum(strength / (np.percentile(strength[self.within], 95) + 1), 1)

    def fit(self, mask: np.ndarray) -> float:
        """It is high for a large, smooth mask that follows edges and ends within the box."""
        shown = mask[self.within]
        if shown.mean() < _FILLING_AREA:
            return 0
        sides = boxes.sides(box_of(shown))
        if (span := np.min(sides / shown.shape[::-1])) < _FILLING_SPAN:
            return 0
        border = mask & ~ndimage.binary_erosion(mask)
        smoothness = min(1, 1.5 * sides.sum() / border.sum())
        size = min(span, _AMPLE_SPAN) ** 3 * shown.mean() ** 0.5
        apart = 1 - share_on_rim(mask[self.nearby])
        return float(self.strength[border].mean() * size * (apart * smoothness) ** 2)


def _with_full_contrast(pixels: np.ndarray, within: np.ndarray) -> np.ndarray:
    darkest, lightest = np.percentile(pixels[within], [1, 99])
    levels = (np.arange(256) - darkest) * 255 / max(lightest - darkest, 2 * SAME_COLOUR)
    return np.clip(levels, 0, 255).astype("uint8")[pixels]


def _like_the_rim(pixels: np.ndarray) -> np.ndarray:
    """Marks what has the usual colour of the picture's rim, and is joined to that rim."""
    edge = rim(pixels)
    alike = np.abs(pixels - np.median(pixels[edge], axis=0)).max(axis=-1) < 2 * SAME_COLOUR
    return np.asarray(ndimage.binary_propagation(edge & alike, mask=alike))
