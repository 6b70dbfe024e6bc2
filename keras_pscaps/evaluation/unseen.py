"""Two tests on which capsules are said to win: overlapping objects, and affine changes."""

import math
from typing import Any

import keras
import numpy as np

from keras_pscaps.data.composites import make_scenes, pixel_range
from keras_pscaps.data.split import Split
from keras_pscaps.evaluation.classification import single_accuracy, singles_for, top2_accuracies
from keras_pscaps.evaluation.robustness import warped
from keras_pscaps.inference import Runner
from keras_pscaps.models.info import has_fixed_size
from keras_pscaps.models.parts import count_classes

_OVERLAP_SHIFT = 4
_AFFINE_BORDER = 6
_MOST_TURN, _MOST_SHEAR, _MOST_STRETCH, _MOST_SHIFT = math.radians(20), 0.2, 0.2, 4


def overlapping_pairs(singles: Split, num_classes: int, border: int, seed: int = 0) -> Split:
    """Two images of different classes, each shifted by up to 4 pixels, added and clipped."""
    members, rng = make_scenes(singles, num_classes, seed=seed), np.random.default_rng(seed)
    (side_by_side, labels), (black, white) = members.arrays(), pixel_range(singles)
    side_by_side = side_by_side - black
    halves = [_framed(half, border + _OVERLAP_SHIFT) for half in np.split(side_by_side, 2, axis=2)]
    count, (height, width) = len(labels), np.add(singles.image_shape[:2], 2 * border)
    sums = np.zeros((count, height, width, singles.image_shape[2]), np.float32)
    for half in halves:
        corners = rng.integers(2 * _OVERLAP_SHIFT + 1, size=(count, 2))
        for total, image, (top, left) in zip(sums, half, corners, strict=True):
            total[:] += image[top : top + height, left : left + width]
    return Split(np.minimum(sums + black, white), labels)


def evaluate_overlap(
    model: keras.Model, data: Any, *, split: str = "test", limit: int | None = 2000, seed: int = 0
) -> float:
    """How often the two highest scores name both of two overlapping objects, as in MultiMNIST.

    The frame grows by 4 pixels a side, unless the model has a fixed size.
    """
    singles = singles_for(model, data, split).sample(limit, seed)
    border = 0 if has_fixed_size(model) else _OVERLAP_SHIFT
    pairs = overlapping_pairs(singles, count_classes(model), border, seed)
    return top2_accuracies(Runner(model)(pairs.images), pairs.labels)["ta"]


def evaluate_affine(
    model: keras.Model, data: Any, *, split: str = "test", limit: int | None = 2000, seed: int = 0
) -> float:
    """Accuracy when each image has its own random affine change. This is not affNIST.

    An image is turned by up to 20°, sheared by up to 0.2, stretched by up to a fifth along each
    axis, and shifted by up to 4 pixels. The frame grows by 6 pixels a side, unless the model has
    a fixed size.
    """
    singles = singles_for(model, data, split).sample(limit, seed)
    (images, labels), (black, _) = singles.arrays(), pixel_range(singles)
    rng, changed = np.random.default_rng(seed), []
    for image in _framed(images - black, 0 if has_fixed_size(model) else _AFFINE_BORDER):
        turn, shear = rng.uniform(-1, 1, 2) * (_MOST_TURN, _MOST_SHEAR)
        matrix = np.array([[math.cos(turn), -math.sin(turn)], [math.sin(turn), math.cos(turn)]])
        matrix = matrix @ [[1, 0], [shear, 1]] * (1 + _MOST_STRETCH * rng.uniform(-1, 1, 2))
        changed.append(warped(image, np.linalg.inv(matrix), _MOST_SHIFT * rng.uniform(-1, 1, 2)))
    return single_accuracy(Runner(model)(np.stack(changed) + black), labels)


def _framed(images: np.ndarray, border: int) -> np.ndarray:
    return np.pad(images, ((0, 0), (border, border), (border, border), (0, 0)))
