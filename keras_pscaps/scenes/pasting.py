"""Crowding a scene with objects cut from the training photos."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from keras_pscaps.data import boxes
from keras_pscaps.scenes.layout import Layout
from keras_pscaps.scenes.photo_pool import PhotoPool
from keras_pscaps.scenes.transforms import Example, Poses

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
        scene = Layout(example)
        for _ in range(rng.integers(1, self.most + 1)):
            self._paste_one(scene, rng)
        return scene.finished()

    def _paste_one(self, scene: Layout, rng: np.random.Generator) -> None:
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
        covered, bounds = np.asarray(mask) > 0, extent + np.tile(shift, 2)
        sides, uncovered = boxes.sides(extent).tolist(), 1 if label is None else _LEAST_UNCOVERED
        for _ in range(_PLACES_TRIED):
            x, y = scene.propose(sides, rng)
            corner = round(x - mask.width / 2), round(y - mask.height / 2)
            if scene.claim(covered, corner, bounds, label, uncovered):
                patch = self.pool.view(photo, matrix, shift, mask.size)
                soft = mask.filter(ImageFilter.GaussianBlur(rng.uniform(0.4, 1.5)))
                scene.example.image.paste(patch, corner, soft)
                return
