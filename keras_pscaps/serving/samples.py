"""The images on which an export is checked, and from which its int8 ranges are measured."""

import io
import math
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
from PIL import Image, ImageOps

from keras_pscaps.data.box_data import BoxData, Photo
from keras_pscaps.data.decode import open_image, to_pixels
from keras_pscaps.data.pictures.kinds import HEADER_BYTES, format_of
from keras_pscaps.data.split import evenly_spread
from keras_pscaps.detection.sources import Source, photo_sources
from keras_pscaps.evaluation.classification import singles_for
from keras_pscaps.models.info import model_info
from keras_pscaps.windows import BEYOND

Size = tuple[int, int]
_SERVED = ("JPEG", "PNG")


class Sample(NamedTuple):
    """`pixels` is a float32 batch of one. `truth` has its boxes, if they are known."""

    pixels: np.ndarray
    truth: Photo | None
    source: Source

    def as_file(self) -> np.ndarray:
        """A batch of one file: the user's own, if the endpoints for bytes take its kind."""
        content = Path(self.source).read_bytes() if isinstance(self.source, str) else self.source
        if not isinstance(content, bytes) or format_of(content[:HEADER_BYTES], "") not in _SERVED:
            content = as_png(self.pixels[0])
        return np.array([content], object)


def as_png(pixels: np.ndarray) -> bytes:
    file, levels = io.BytesIO(), pixels.astype(np.uint8)
    Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels).save(file, "PNG")
    return file.getvalue()


def photo_samples(
    model: keras.Model, data: Any, size: Size | None, most: int, training: bool = False
) -> list[Sample]:
    """Photos of `BoxData`, or whatever `detect` takes, fitted into `size` as by a client."""
    info, samples = model_info(model), []
    white: Any = info.get("white_level")
    if isinstance(data, BoxData):
        splits = data.relabelled(info["class_names"]).splits
        photos = splits.get("train" if training else data.scored_split) or next(
            iter(splits.values())
        )
        sources: list[tuple[Any, Photo | None]] = [(photo.file, photo) for photo in photos]
    else:
        sources = [(source, None) for source in photo_sources(data, white)]
    for source, truth in evenly_spread(sources, most):
        image, factor = _fitted(open_image(source, white), size)
        pixels = to_pixels(image, info["input_shape"][2])[None].astype("float32")
        samples.append(Sample(pixels, truth and replace(truth, boxes=truth.boxes * factor), source))
    return samples


def image_samples(
    model: keras.Model, data: Any, size: Size, most: int, training: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """A classifier's images, repeated or cut to `size`, and their labels."""
    splits = getattr(data, "splits", {})
    split = "train" if training and "train" in splits else "test"
    images, labels = singles_for(model, data, split).sample(most).arrays()
    repeats = [
        math.ceil(wanted / side) for wanted, side in zip(size, images.shape[1:3], strict=True)
    ]
    return np.tile(images, (1, *repeats, 1))[:, : size[0], : size[1]].astype("float32"), labels


def _fitted(image: Image.Image, size: Size | None) -> tuple[Image.Image, float]:
    if size is None:
        return image, 1.0
    factor, bilinear = min(size[0] / image.height, size[1] / image.width), Image.Resampling.BILINEAR
    return ImageOps.pad(image.convert("RGB"), size[::-1], bilinear, (BEYOND,) * 3, (0, 0)), factor
