"""Crowding a scene with objects cut from the training photos."""

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from keras_pscaps.data import boxes
from keras_pscaps.data.photo_pool import PhotoPool
from keras_pscaps.data.transforms import Example, Poses

_PLACES_TRIED = 4
_LEAST_UNCOVERED = 0.25
_FEATHER = 3
_DECOY_SHARE = 0.1


@dataclass(frozen=True)
class Paste:
    """Pastes objects with soft edges, often over part of another.

    A partly covered object's box shrinks to what still shows. Some patches of plain background are
    pasted too, so that the edge of a patch does not give an object away.

    Attributes:
        share: The share of the scenes that get any.
        most: The most objects pasted into one.
    """

    pool: PhotoPool
    poses: Poses
    share: float
    most: int

    def __call__(self, example: Example, rng: np.random.Generator) -> Example:
        if rng.random() >= self.share:
            return example
        scene = _Scene(example)
        for _ in range(rng.integers(1, self.most + 1)):
            self._paste_one(scene, rng)
        return scene.finished()

    def _paste_one(self, scene: "_Scene", rng: np.random.Generator) -> None:
        photo, row = self.pool.choose_object(rng)
        box, outline = self.pool.boxes[photo][row], self.pool.outline(photo, row)
        label: int | None = self.pool.labels[photo][row]
        # Objects in one scene are about as far from the camera, however they were photographed.
        zoom = (
            scene.example.zoom * self.pool.usual_zoom(photo, row) * np.exp(rng.uniform(-0.12, 0.12))
        )
        degrees = rng.uniform(-1, 1) * (4 if outline is None else 12)
        if scene.example.turned:
            degrees += 90 * rng.integers(4) if outline is None else rng.uniform(0, 360)
        matrix = self.poses.matrix(rng, zoom, degrees)
        if outline is None:
            outline = boxes.corners(box)
        if rng.random() < _DECOY_SHARE:
            label = None
            outline = outline - box[:2] + rng.random(2) * (self.pool.size(photo) - boxes.sides(box))
            if boxes.overlaps(boxes.around(outline)[None], self.pool.boxes[photo]).any():
                return
        shape = outline @ matrix.T
        extent = boxes.around(shape)
        # Far larger than the scene, it would cover all else and show too little of itself.
        if boxes.sides(extent).max() > 1.5 * max(scene.example.image.size):
            return
        shift = _FEATHER - extent[:2]
        width, height = np.ceil(boxes.sides(extent)).astype(int) + 2 * _FEATHER
        mask = Image.new("L", (width, height))
        ImageDraw.Draw(mask).polygon((shape + shift).ravel().tolist(), fill=255)
        for _ in range(_PLACES_TRIED):
            corner = np.round(scene.propose(boxes.sides(extent), rng) - np.divide(mask.size, 2))
            if scene.claim(mask, corner.astype(int), extent + np.tile(shift + corner, 2), label):
                patch = self.pool.view(photo, matrix, shift, mask.size)
                soft = mask.filter(ImageFilter.GaussianBlur(rng.uniform(0.4, 1.5)))
                scene.example.image.paste(patch, (int(corner[0]), int(corner[1])), soft)
                return


class _Scene:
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

    def propose(self, sides: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A centre: anywhere, or close to another object's."""
        size = np.array(self.example.image.size)
        if not len(self.example.boxes) or rng.random() < 0.5:
            return rng.uniform(0.05, 0.95, 2) * size
        other, angle = rng.choice(self.example.boxes), rng.uniform(0, 2 * np.pi)
        step = rng.uniform(0.25, 1.0) * (sides + boxes.sides(other)) / 2
        return np.clip(boxes.centres(other) + step * [np.cos(angle), np.sin(angle)], 0, size)

    def claim(
        self, mask: Image.Image, corner: np.ndarray, box: np.ndarray, label: int | None
    ) -> bool:
        """Gives the mask's pixels to a new object, unless that would hide too much of another."""
        left, top = np.maximum(corner, 0)
        right, bottom = np.minimum(corner + mask.size, self.example.image.size)
        x, y = corner
        covered = np.asarray(mask)[top - y : bottom - y, left - x : right - x] > 0
        owners = self.owners[top:bottom, left:right]
        shown = self.shown - self._count(owners[covered])
        if (
            not covered.any()
            or (shown < (1 if label is None else _LEAST_UNCOVERED) * self.whole).any()
        ):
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
