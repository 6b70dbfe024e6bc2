"""NumPy archives: `x_train`, `y_train`, `x_test`, `y_test`, or just `images` and `labels`."""

import warnings
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from keras_pscaps.data.image_data import ImageData
from keras_pscaps.data.readers.common import SPLIT_ALIASES, numbered_data, sorted_names
from keras_pscaps.data.split import class_numbers
from keras_pscaps.depth import Extent, to_8_bits, white_level
from keras_pscaps.errors import InputError

_IMAGE_WORDS = {"x", "images", "image", "data"}
_LABEL_WORDS = {"y", "labels", "label", "targets", "target"}


def read(path: Path, white: float | None = None) -> ImageData:
    arrays = _load(path)
    images, labels, angles, unused = {}, {}, {}, []
    for key, array in arrays.items():
        words = key.lower().split("_")
        split = next((SPLIT_ALIASES[word] for word in words if word in SPLIT_ALIASES), "train")
        role = "_".join(word for word in words if word not in SPLIT_ALIASES)
        if role in _IMAGE_WORDS and split not in images:
            images[split] = _checked_images(array, f"{key} in {path}")
        elif role in _LABEL_WORDS and split not in labels:
            labels[split] = array
        elif role == "angles":
            angles[split] = array
        elif role in _IMAGE_WORDS | _LABEL_WORDS:
            kind = "images" if role in _IMAGE_WORDS else "labels"
            raise InputError(
                f"{path} has two arrays that could be the {split} {kind}, among "
                f"{', '.join(arrays)}. Rename or delete the one that is not meant."
            )
        elif key != "class_names":
            unused.append(key)
    if not images or images.keys() != labels.keys():
        raise InputError(
            f"{path} must hold x_train and y_train (and, if you like, x_test, y_test, x_val, "
            f"y_val and class_names), or images and labels. Received: {', '.join(arrays)}"
        )
    if unused:
        warnings.warn(f"Ignored the arrays {unused} of {path}.", stacklevel=2)
    deep = [array for array in images.values() if array.dtype.kind == "u" and array.itemsize > 1]
    white = (white or white_level(map(Extent.of, deep))) if deep else None
    images = {
        split: to_8_bits(x, f"The {split} data in {path}", white) for split, x in images.items()
    }
    names, numbers = _number_labels(labels, arrays.get("class_names"))
    data = numbered_data({split: (images[split], numbers[split]) for split in images}, path)
    return replace(data, class_names=names, angles=angles, white_level=white)


def _load(path: Path) -> dict[str, np.ndarray]:
    damaged = InputError(f"{path} is not a whole .npz file. Save it again with numpy.savez.")
    if not zipfile.is_zipfile(path):
        raise damaged
    try:
        with np.load(path, allow_pickle=False) as archive:
            return dict(archive)
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise damaged from error
    except ValueError as error:
        raise InputError(
            f"{path} holds pickled Python objects, which are never loaded. Save images of one "
            "size as one numeric array, and names with dtype=str."
        ) from error


def _checked_images(array: np.ndarray, origin: str) -> np.ndarray:
    images = array[..., None] if array.ndim == 3 else array
    if images.ndim != 4 or (images.shape[1] in (1, 3) and images.shape[3] > 4):
        raise InputError(
            f"{origin} must be shaped (images, height, width) or (images, height, width, "
            f"channels). Reshape or transpose it. Received: {array.shape}"
        )
    return images


def _number_labels(
    labels: dict[str, np.ndarray], given_names: np.ndarray | None
) -> tuple[list[str], dict[str, np.ndarray]]:
    names = None if given_names is None else given_names.astype(str).tolist()
    if all(array.dtype.kind not in "US" for array in labels.values()):
        labels = {split: class_numbers(y, names and len(names)) for split, y in labels.items()}
        if names:
            return names, labels
    texts = {split: array.astype(str).ravel().tolist() for split, array in labels.items()}
    seen = sorted_names(text for column in texts.values() for text in column)
    names = names if names and set(seen) <= set(names) else seen
    index = {name: number for number, name in enumerate(names)}
    return names, {split: np.array([index[t] for t in column]) for split, column in texts.items()}
