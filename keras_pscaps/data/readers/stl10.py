"""STL-10's binary files: column-major colour planes, and labels from 1."""

from pathlib import Path

import numpy as np

from keras_pscaps.data.image_data import ImageData
from keras_pscaps.data.readers.binary import Release, records
from keras_pscaps.data.readers.common import numbered_data

FILES = "stl10_binary.tar.gz (or its train_X.bin, train_y.bin, test_X.bin and test_y.bin)"
_RELEASE = Release(
    "stl10_binary.tar.gz",
    "stl10_binary",
    ["train_X.bin", "train_y.bin", "test_X.bin", "test_y.bin"],
)


def recognises(path: Path) -> bool:
    return bool(_RELEASE.locate(path))


def read(path: Path) -> ImageData:
    files, arrays = _RELEASE.read(path), {}
    for split in ("train", "test"):
        planes = records(files[f"{split}_X.bin"], 3 * 96 * 96, f"{split}_X.bin")
        images = planes.reshape(-1, 3, 96, 96).transpose(0, 3, 2, 1)
        labels = np.frombuffer(files[f"{split}_y.bin"], np.uint8) - 1
        arrays[split] = np.ascontiguousarray(images), labels
    return numbered_data(arrays, path)
