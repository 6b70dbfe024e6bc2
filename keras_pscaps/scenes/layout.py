"""Where pasted objects go in a scene, and how much of each still shows.

A run tries some hundred thousand places, so the arithmetic is on plain numbers and not on arrays.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from keras_pscaps.scenes.transforms import Example


class Layout:
    """An example, and which object shows at each pixel: 0 for none, or else its row plus 1."""

    def __init__(self, example: Example) -> None:
        self.example = replace(example, image=example.image.copy())
        self.owners = np.zeros(example.image.size[::-1], np.int32)
        for row, (left, top, right, bottom) in enumerate(example.boxes.round().astype(int)):
            self.owners[top:bottom, left:right] = row + 1
        self.whole = self._count(self.owners)
        self.shown = self.whole.copy()

    def _count(self, owners: np.ndarray) -> np.ndarray:
        return np.bincount(owners.ravel(), minlength=len(self.example.labels) + 1)[1:]

    def propose(
        self, sides: Sequence[float], rng: np.random.Generator, inset: float = 0
    ) -> list[float]:
        """A centre: anywhere, or close to another object's.

        It keeps `inset` times the object's `sides` away from the scene's edges, or half of that
        beside another object.
        """
        size, others = self.example.image.size, self.example.boxes
        margins = [min(inset * sides[axis] / size[axis], 0.5) for axis in (0, 1)]
        if not len(others) or rng.random() < 0.5:
            least = [max(margin, 0.05) for margin in margins]
            return [rng.uniform(least[axis], 1 - least[axis]) * size[axis] for axis in (0, 1)]
        other, angle = others[rng.integers(len(others))].tolist(), rng.uniform(0, 2 * math.pi)
        centre, step = [], rng.uniform(0.25, 1.0)
        for axis, direction in enumerate((math.cos(angle), math.sin(angle))):
            (start, end), margin = other[axis::2], size[axis] * margins[axis] / 2
            place = (start + end + direction * step * (sides[axis] + end - start)) / 2
            centre.append(min(max(place, margin), size[axis] - margin))
        return centre

    def claim(
        self,
        mask: np.ndarray,
        corner: Sequence[int],
        bounds: np.ndarray,
        label: int | None,
        least: float,
    ) -> bool:
        """Gives the mask's pixels to a new object, unless another would show less than `least`.

        `bounds` is the object's box in the mask. A thing with no label takes no pixels, and so
        leaves every box as it is.
        """
        (x, y), (width, height) = corner, self.example.image.size
        left, right = max(x, 0), min(x + mask.shape[1], width)
        top, bottom = max(y, 0), min(y + mask.shape[0], height)
        covered = mask[top - y : bottom - y, left - x : right - x]
        owners = self.owners[top:bottom, left:right]
        taken = owners[covered]
        shown = self.shown - self._count(taken)
        if not len(taken) or (shown < least * self.whole).any():
            return False
        if label is not None:
            grown = self.example.adding(bounds + np.array([[x, y, x, y]]), np.array([label]))
            if len(grown.labels) == len(shown):
                return False
            self.example = grown
            owners[covered] = len(grown.labels)
            self.whole = np.append(self.whole, len(taken))
            self.shown = np.append(shown, len(taken))
        return True

    def finished(self) -> Example:
        cut = self.example.boxes.copy()
        for row in np.flatnonzero(self.shown < self.whole):
            own = self.owners == row + 1
            rows, columns = np.flatnonzero(own.any(axis=1)), np.flatnonzero(own.any(axis=0))
            cut[row] = columns[0], rows[0], columns[-1] + 1, rows[-1] + 1
        return replace(self.example, boxes=cut)
