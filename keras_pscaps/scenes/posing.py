"""Deciding from the objects themselves whether scenes may mirror or turn them."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from PIL import Image, ImageOps

from keras_pscaps.data.box_data import Photo
from keras_pscaps.data.decode import open_image
from keras_pscaps.data.split import first_of_each_class
from keras_pscaps.data.symmetry import merged_classes, mirrored
from keras_pscaps.windows import BEYOND

_SIDE = 40
_MOST_OBJECTS, _MOST_PHOTOS = 600, 120
_QUARTER_TURNS = [partial(np.rot90, k=quarters, axes=(1, 2)) for quarters in (1, 2, 3)]


def thumbnail(image: Image.Image) -> np.ndarray:
    """An object in the middle of a small grey square."""
    ground = Image.new("RGBA", image.size, (BEYOND,) * 3)
    shown = Image.alpha_composite(ground, image.convert("RGBA")).convert("RGB")
    side = max(shown.size)
    square = ImageOps.pad(shown, (side, side), color=(BEYOND,) * 3)
    return np.asarray(square.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR))


def boxed_objects(photos: Sequence[Photo]) -> tuple[list[np.ndarray], np.ndarray]:
    """Thumbnails and labels of the objects in some of the photos."""
    photos = [photo for photo in photos if photo.counted.any()]
    firsts = np.array([photo.labels[photo.counted][0] for photo in photos])
    images, labels = [], []
    for photo in (photos[row] for row in first_of_each_class(firsts, _MOST_PHOTOS)):
        image = open_image(photo.file)
        for row in np.flatnonzero(photo.counted)[:10]:
            left, top, right, bottom = photo.boxes[row].astype(int).tolist()
            images.append(thumbnail(image.crop((left, top, right + 1, bottom + 1))))
            labels.append(photo.labels[row])
    return images, np.array(labels)


def safe_poses(
    thumbnails: Sequence[np.ndarray],
    labels: np.ndarray,
    names: Sequence[str],
    flip: bool | None,
    turn: bool | None,
    say: Callable[[str], None],
) -> tuple[bool | None, bool | None]:
    """A choice that is None becomes False if that change makes one class look like another."""
    rows = first_of_each_class(labels, _MOST_OBJECTS)
    images, labels = np.stack([thumbnails[row] for row in rows]), labels[rows]

    def decided(
        given: bool | None, changes: Sequence[Callable], done: str, flag: str
    ) -> bool | None:
        if given is not None:
            return given
        # Each list of changes undoes itself when it is read backwards.
        both_ways = zip(changes, changes[::-1], strict=True)
        pairs = [pair for ways in both_ways for pair in merged_classes(images, labels, *ways)]
        if not pairs:
            say(
                f"Objects may be {done}, as no class then looks like another. --no-{flag} stops it."
            )
            return None
        first, second = (names[label] for label in pairs[0])
        say(f"Objects are not {done}, as {first!r} then looks like {second!r}. --{flag} overrules.")
        return False

    flip = decided(flip, [mirrored], "mirrored", "flip")
    return flip, decided(turn, _QUARTER_TURNS, "turned", "turn")
