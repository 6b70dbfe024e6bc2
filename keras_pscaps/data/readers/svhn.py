"""SVHN's cropped digits: MATLAB files with the image number last, and zero labelled 10."""

import zlib
from pathlib import Path

import numpy as np

from keras_pscaps.data.image_data import ImageData
from keras_pscaps.data.readers.common import numbered_data
from keras_pscaps.errors import InputError

FILES = "train_32x32.mat and test_32x32.mat"


def recognises(path: Path) -> bool:
    names = ("train_32x32.mat", "test_32x32.mat")
    return path.name in names or any((path / name).is_file() for name in names)


def read(path: Path) -> ImageData:
    from scipy.io import matlab

    folder, arrays = path if path.is_dir() else path.parent, {}
    for split in ("train", "test"):
        file = folder / f"{split}_32x32.mat"
        if not file.is_file():
            raise InputError(f"{folder} lacks {file.name}. SVHN needs {FILES}.")
        try:
            content = matlab.loadmat(file)
            images = np.ascontiguousarray(content["X"].transpose(3, 0, 1, 2), np.uint8)
            labels = content["y"].ravel()
        except (matlab.MatReadError, OSError, ValueError, LookupError, zlib.error) as error:
            raise InputError(f"{file} is corrupt or truncated. Download it again.") from error
        arrays[split] = images, np.where(labels == 10, 0, labels)
    return numbered_data(arrays, folder)
