"""Training photos at the detector's scale, from which views and objects are cut."""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from keras_pscaps.data import boxes
from keras_pscaps.data.box_data import Photo
from keras_pscaps.data.decode import PictureSet, UnreadableImageError, rescale
from keras_pscaps.data.readers.image_files import attempt_each
from keras_pscaps.data.store import PhotoStore
from keras_pscaps.errors import InputError
from keras_pscaps.scenes.outlines import MARGIN, trace_outline
from keras_pscaps.windows import BEYOND, IGNORED


class PhotoPool:
    """Decodes every photo once. They are held on disk if they do not fit in memory.

    Attributes:
        boxes: Each photo's boxes, at its scale here.
        labels: Each photo's labels, with `IGNORED` for the objects that do not count.
        usual_sides: For each class, the root of its median box's area.
    """

    def __init__(self, photos: Sequence[Photo], scales: Sequence[float]) -> None:
        sizes = {
            photo.file: (max(1, round(photo.size[0] * s)), max(1, round(photo.size[1] * s)))
            for photo, s in zip(photos, scales, strict=True)
        }
        self.boxes = [p.boxes * np.tile(np.divide(sizes[p.file], p.size)[::-1], 2) for p in photos]
        self.labels = [np.where(photo.counted, photo.labels, IGNORED) for photo in photos]
        by_class: dict[int, list[tuple[int, int]]] = {}
        for photo, labels in enumerate(self.labels):
            for row in np.flatnonzero(labels >= 0).tolist():
                by_class.setdefault(int(labels[row]), []).append((photo, row))
        if not by_class:
            raise InputError("No training photo has an object. Add boxes, or check the split.")
        self._by_class = list(by_class.values())
        self.usual_sides = {
            label: float(np.median([boxes.areas(self.boxes[p][row]) for p, row in objects]) ** 0.5)
            for label, objects in by_class.items()
        }
        self._outlines: dict[tuple[int, int], np.ndarray | None] = {}

        def decoded() -> Iterator[np.ndarray]:
            files = [photo.file for photo in photos]
            pictures = PictureSet(files)
            for result in attempt_each(
                lambda file: rescale(pictures.open(file), sizes[file], 3), files, "Reading"
            ):
                if isinstance(result, UnreadableImageError):
                    raise result
                yield result

        self._store = PhotoStore(decoded())

    def __len__(self) -> int:
        return len(self.boxes)

    def size(self, photo: int) -> np.ndarray:
        """(width, height)."""
        return np.array(self._store.shapes[photo][1::-1])

    def choose_object(self, rng: np.random.Generator) -> tuple[int, int]:
        """A photo and a row of its boxes. Every class is as likely, however rare."""
        objects = self._by_class[rng.integers(len(self._by_class))]
        return objects[rng.integers(len(objects))]

    def usual_zoom(self, photo: int, row: int) -> float:
        """The factor that brings an object most of the way to its class's usual size."""
        usual = self.usual_sides[self.labels[photo][row]] ** 2
        return float(np.clip(usual / boxes.areas(self.boxes[photo][row]), 1 / 6, 6) ** 0.4)

    def _region(self, photo: int, box: np.ndarray) -> tuple[Image.Image, np.ndarray]:
        """The whole pixels of a photo that cover a box, and where the first of them lies."""
        size = self.size(photo)
        start = np.clip(np.floor(box[:2]), 0, size - 1).astype(int)
        right, bottom = np.clip(np.ceil(box[2:]), start + 1, size).astype(int)
        rows = self._store.rows(photo, start[1], bottom)
        return Image.fromarray(rows[:, start[0] : right]), start

    def view(
        self, photo: int, matrix: np.ndarray, shift: np.ndarray, size: tuple[int, int]
    ) -> Image.Image:
        """A (width, height) picture in which the photo's point p lands at `matrix @ p + shift`."""
        inverse = np.linalg.inv(matrix)
        needed = boxes.around((boxes.corners(np.array([0, 0, *size])) - shift) @ inverse.T)
        region, start = self._region(photo, needed + np.array([-2, -2, 2, 2]))
        coefficients = np.column_stack([inverse, -inverse @ shift - start]).ravel().tolist()
        return region.transform(
            size,
            Image.Transform.AFFINE,
            coefficients,
            Image.Resampling.BILINEAR,
            fillcolor=(BEYOND,) * 3,
        )

    def outline(self, photo: int, row: int) -> np.ndarray | None:
        """The object's outline in its photo, or None where it cannot be told from its setting."""
        if (photo, row) not in self._outlines:
            box = self.boxes[photo][row]
            margin = MARGIN * boxes.sides(box)
            region, start = self._region(photo, box + np.concatenate([-margin, margin]))
            outline = trace_outline(region, box - np.tile(start, 2))
            self._outlines[photo, row] = None if outline is None else outline + start
        return self._outlines[photo, row]
