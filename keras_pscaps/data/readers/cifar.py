"""CIFAR-10's binary version: records of one label byte and three colour planes."""

from pathlib import Path

import numpy as np

from keras_pscaps.data.image_data import ImageData
from keras_pscaps.data.readers.binary import Release, records
from keras_pscaps.data.readers.common import numbered_data
from keras_pscaps.errors import InputError

FILES = "cifar-10-binary.tar.gz (or its data_batch_1.bin to data_batch_5.bin and test_batch.bin)"
_SPLITS = {"train": [f"data_batch_{n}.bin" for n in range(1, 6)], "test": ["test_batch.bin"]}
_BINARY = Release(
    "cifar-10-binary.tar.gz", "cifar-10-batches-bin", _SPLITS["train"] + _SPLITS["test"]
)
_PICKLED = Release("cifar-10-python.tar.gz", "cifar-10-batches-py", ["data_batch_1"])


def recognises(path: Path) -> bool:
    return bool(_BINARY.locate(path) or _PICKLED.locate(path))


def read(path: Path) -> ImageData:
    if not _BINARY.locate(path):
        raise InputError(
            f"{path} holds CIFAR-10's Python version, which is pickled, and unpickling can run "
            f"code. Use the binary version: {FILES}."
        )
    files, arrays = _BINARY.read(path), {}
    for split, names in _SPLITS.items():
        rows = np.concatenate([records(files[name], 1 + 3 * 32 * 32, name) for name in names])
        images = rows[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        arrays[split] = np.ascontiguousarray(images), rows[:, 0]
    return numbered_data(arrays, path)
