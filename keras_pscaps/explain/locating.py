"""From class maps to a point and a box for each class found."""

from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from keras_pscaps.data.split import chunk_rows
from keras_pscaps.errors import check_threshold
from keras_pscaps.explain.maps import map_runner
from keras_pscaps.inference import model_images
from keras_pscaps.models.info import info_or_defaults

# The box holds the region around the peak in which the map stays above this share of it.
_BOX_LEVEL = 0.05


@dataclass(frozen=True)
class Detection:
    """A class that is present. Places are in pixels from the top left corner.

    Attributes:
        point: (x, y) of the class map's peak.
        box: (left, top, right, bottom), with the last two just past the box.
    """

    label: int
    name: str
    score: float
    point: tuple[int, int] | None = None
    box: tuple[int, int, int, int] | None = None


def locate(
    model: keras.Model, images: Any, threshold: float | None = None
) -> list[list[Detection]]:
    """For each image, the classes that score at least `threshold`, best first, and where each is.

    The threshold defaults to the model's own. Several objects of one class give one detection.
    """
    names, threshold = names_and_threshold(model, threshold)
    images, runner, located = model_images(model, images), map_runner(model, "class_maps"), []
    # In runs, because every image's maps at once would not fit in memory.
    for rows in chunk_rows(images.shape, len(names)):
        found = runner(images[rows])
        pairs = zip(found["scores"], found["class_maps"], strict=True)
        located += [detect(scores, names, threshold, maps) for scores, maps in pairs]
    return located


def names_and_threshold(model: keras.Model, threshold: float | None) -> tuple[list[str], float]:
    info = info_or_defaults(model)
    threshold = info["threshold"] if threshold is None else threshold
    check_threshold(threshold)
    return info["class_names"], threshold


def detect(
    scores: np.ndarray, names: list[str], threshold: float, maps: np.ndarray | None = None
) -> list[Detection]:
    """One image's detections, with places if its class maps (H, W, classes) are given."""
    present = [int(label) for label in np.argsort(-scores) if scores[label] >= threshold]
    return [
        Detection(i, names[i], float(scores[i]), *(() if maps is None else _place(maps[..., i])))
        for i in present
    ]


def _place(heat: np.ndarray) -> tuple[tuple[int, int], tuple[int, int, int, int]]:
    from scipy import ndimage

    y, x = divmod(int(heat.argmax()), heat.shape[1])
    regions, _ = ndimage.label(heat >= _BOX_LEVEL * heat[y, x])
    rows, columns = ndimage.find_objects(regions)[regions[y, x] - 1]
    return (x, y), (columns.start, rows.start, columns.stop, rows.stop)
