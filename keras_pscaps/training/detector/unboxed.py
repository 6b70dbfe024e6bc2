"""Images that are held as arrays, as the photos that a detector's run works on."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from keras_pscaps.data.box_data import BoxData, Photo
from keras_pscaps.data.image_data import ImageData
from keras_pscaps.data.split import first_of_each_class
from keras_pscaps.files import atomic_path
from keras_pscaps.scenes.sheets import sheets
from keras_pscaps.training.run_folder import RunFolder

# The most images to train on, and the most in each other split. A run could not use more.
_MOST_PHOTOS = (2000, 240)
_MOST_WHOLE = (12_000, 360)


def as_photos(
    data: ImageData, folder: RunFolder, whole: bool, say: Callable[[str], None]
) -> BoxData:
    """Saves images that are held as arrays, one to a file or else laid out `whole` on sheets."""
    splits: dict[str, list[Photo]] = {}
    limits = _MOST_WHOLE if whole else _MOST_PHOTOS
    for name, every in data.splits.items():
        split = every.select(usable_rows(every.labels, name, limits, say))
        height, width, _ = split.image_shape
        singles = (
            (x, [0, 0, width, height], [y])
            for part in split.chunks()
            for x, y in zip(*part, strict=True)
        )
        splits[name] = []
        for index, (pixels, boxes, labels) in enumerate(sheets(split) if whole else singles):
            file = folder.made_photos / f"{name}_{index}.png"
            with atomic_path(file) as draft:
                Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(draft)
            splits[name].append(Photo.of(str(file.absolute()), pixels.shape[:2], boxes, labels))
    return BoxData(data.class_names, splits, held_out=data.held_out, account=data.account)


def usable_rows(
    labels: np.ndarray, split: str, limits: tuple[int, int], say: Callable[[str], None]
) -> np.ndarray:
    most = limits[split != "train"]
    if len(labels) > most:
        say(f"Using {most:,} of the {len(labels):,} {split} images, evenly from each class.")
    return first_of_each_class(labels, most)
