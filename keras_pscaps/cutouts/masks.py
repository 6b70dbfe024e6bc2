"""An object's outline, and what both ways of choosing one do with masks and regions."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
from scipy import ndimage

from keras_pscaps.cutouts.places import resized

# An outliner sees this much around an object's box, and is sure of a place from this score on.
MARGIN, LEEWAY = 0.3, 1.0
SAME_COLOUR = 20

# Maps RGB pixels, a box and a point on the object to maps that are positive inside possible masks,
# of any size, and to how good each of those masks seems, from 0 to 1.
Outliner: TypeAlias = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Outline(NamedTuple):
    """An object's `box` in its photo, its `mask` within that box, and their `quality`."""

    box: np.ndarray
    mask: np.ndarray
    quality: float


def outline_mask(mask: np.ndarray) -> Outline:
    return placed(mask, (slice(0, None), slice(0, None)), 1)


def placed(mask: np.ndarray, region: tuple[slice, slice], quality: float) -> Outline:
    box = box_of(mask)
    return Outline(box + corner_of(region), mask[around(box, 0)], float(quality * mask.any()))


def solid(logits: np.ndarray, pixels: np.ndarray) -> np.ndarray:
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
        return mask if unlike.max() < SAME_COLOUR and holes.sum() > 0.1 * mask.sum() else filled
    return mask


def steadiness(logits: np.ndarray) -> float:
    """Near 1 if the mask has a sharp edge, and lower if it fades out."""
    return int(np.sum(logits > LEEWAY)) / max(int(np.sum(logits > -LEEWAY)), 1)


def share_on_rim(mask: np.ndarray) -> float:
    return float(np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean())


def box_of(mask: np.ndarray) -> np.ndarray:
    left, top, width, height = cv2.boundingRect(mask.astype("uint8"))
    return np.array([left, top, left + max(width, 1), top + max(height, 1)])


def around(box: np.ndarray, margin: float) -> tuple[slice, slice]:
    reach = margin * max(box[2:] - box[:2])
    left, top, right, bottom = np.maximum(box + reach * np.array([-1, -1, 1, 1]), 0).round()
    return slice(int(top), int(bottom)), slice(int(left), int(right))


def corner_of(region: tuple[slice, slice]) -> np.ndarray:
    return np.tile([region[1].start, region[0].start], 2)
