"""Where pasted objects go in a scene, and how much of each still shows."""

from dataclasses import replace

import numpy as np

from keras_pscaps.data import boxes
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

    def propose(self, sides: np.ndarray, rng: np.random.Generator, inset: float = 0) -> np.ndarray:
        """A centre: anywhere, or close to another object's.

        It keeps `inset` times the object's `sides` away from the scene's edges, or half of that
        beside another object.
        """
        size = np.array(self.example.image.size)
        margin = np.minimum(inset * sides / size, 0.5)
        if not len(self.example.boxes) or rng.random() < 0.5:
            least = np.maximum(margin, 0.05)
            return rng.uniform(least, 1 - least) * size
        other, angle = rng.choice(self.example.boxes), rng.uniform(0, 2 * np.pi)
        step = rng.uniform(0.25, 1.0) * (sides + boxes.sides(other)) / 2
        centre = boxes.centres(other) + step * [np.cos(angle), np.sin(angle)]
        return np.clip(centre, size * margin / 2, size * (1 - margin / 2))

    def claim(
        self,
        mask: np.ndarray,
        corner: np.ndarray,
        box: np.ndarray,
        label: int | None,
        least: float,
    ) -> bool:
        """Gives the mask's pixels to a new object, unless another would show less than `least`.

        A thing with no label takes no pixels, and so leaves every box as it is.
        """
        left, top = np.maximum(corner, 0)
        right, bottom = np.minimum(corner + mask.shape[::-1], self.example.image.size)
        x, y = corner
        covered = mask[top - y : bottom - y, left - x : right - x]
        owners = self.owners[top:bottom, left:right]
        shown = self.shown - self._count(owners[covered])
        if not covered.any() or (shown < least * self.whole).any():
            return False
        if label is not None:
            grown = self.example.adding(box[None], np.array([label]))
            if len(grown.labels) == len(shown):
                return False
            self.example = grown
            owners[covered] = len(grown.labels)
            self.whole = np.append(self.whole, covered.sum())
            self.shown = np.append(shown, covered.sum())
        return True

    def finished(self) -> Example:
        cut = self.example.boxes.copy()
        for row in np.flatnonzero(self.shown < self.whole):
            own = self.owners == row + 1
            rows, columns = np.flatnonzero(own.any(axis=1)), np.flatnonzero(own.any(axis=0))
            cut[row] = columns[0], rows[0], columns[-1] + 1, rows[-1] + 1
        return replace(self.example, boxes=cut)
