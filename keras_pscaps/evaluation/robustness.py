"""The claims made for capsules, as measurements: unseen poses, and parts out of place."""

import math
from typing import Any

import keras
import numpy as np

from keras_pscaps.data.composites import pixel_range
from keras_pscaps.evaluation.classification import single_accuracy, singles_for
from keras_pscaps.inference import Runner

AMOUNTS = {
    "rotation": (0, 15, 30, 45, 60, 90),
    "shift": (0, 0.1, 0.2, 0.3, 0.4),
    "scale": (0.5, 0.75, 1, 1.25, 1.5),
    "shear": (0, 15, 30, 45),
    "shuffle": (1, 2, 4, 7),
}


def evaluate_robustness(
    model: keras.Model, data: Any, *, split: str = "test", limit: int | None = 2000, seed: int = 0
) -> list[dict[str, Any]]:
    """Returns rows of `change`, `amount`, `accuracy` and `score`, the true class's mean score.

    Images keep their size, so what leaves the frame is lost and what enters is black. Directions
    are random. A model that heeds how parts are arranged has little score left under `shuffle`.
    """
    singles = singles_for(model, data, split).sample(limit, seed)
    scorer, rows, (black, _) = Runner(model), [], pixel_range(singles)
    for change, amounts in AMOUNTS.items():
        for amount in amounts:
            rng = np.random.default_rng(seed)
            scores = np.concatenate([
                scorer(np.stack([distort(x - black, change, amount, rng) for x in images]) + black)
                for images, _ in singles.chunks()
            ])  # fmt: skip
            rows.append({
                "change": change,
                "amount": amount,
                "accuracy": single_accuracy(scores, singles.labels),
                "score": float(scores[np.arange(len(scores)), singles.labels].mean()),
            })  # fmt: skip
    return rows


def distort(image: np.ndarray, change: str, amount: float, rng: np.random.Generator) -> np.ndarray:
    """Applies one of the changes in `AMOUNTS` to an image (H, W, C), about its centre."""
    if change == "shuffle":
        return _shuffle_tiles(image, int(amount), rng)
    size, sign = np.array(image.shape[:2]), rng.choice((-1, 1))
    angle = sign * math.radians(amount)
    # These map a place in the output to its place in the input.
    matrix, shift = np.eye(2), np.zeros(2)
    if change == "rotation":
        matrix = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    elif change == "shear":
        matrix[1, 0] = math.tan(angle)
    elif change == "scale":
        matrix /= amount
    else:
        axis = rng.integers(2)
        shift[axis] = sign * round(amount * size[axis])
    return warped(image, matrix, shift)


def warped(image: np.ndarray, matrix: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Each (row, column) p from the centre shows what lay at `matrix @ p + shift`, or black."""
    from scipy import ndimage

    centre = (np.array(image.shape[:2]) - 1) / 2
    offset = centre - matrix @ centre + shift
    planes = np.moveaxis(image, -1, 0)
    moved = [
        ndimage.affine_transform(plane, matrix, offset, order=1, mode="grid-constant")
        for plane in planes
    ]
    return np.stack(moved, axis=-1)


def _shuffle_tiles(image: np.ndarray, tiles: int, rng: np.random.Generator) -> np.ndarray:
    """Moves every tile to another's place. A remainder at the edges stays put."""
    tiles = min(tiles, *image.shape[:2])
    height, width = image.shape[0] // tiles, image.shape[1] // tiles
    places = [
        np.s_[row * height : (row + 1) * height, column * width : (column + 1) * width]
        for row, column in np.ndindex(tiles, tiles)
    ]
    cycle, shuffled = rng.permutation(len(places)), image.copy()
    for source, target in zip(cycle, np.roll(cycle, 1), strict=True):
        shuffled[places[target]] = image[places[source]]
    return shuffled
