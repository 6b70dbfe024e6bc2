import gzip
from pathlib import Path

import numpy as np
import pytest
from helpers import noise

import keras_pscaps as kp

IMAGES, LABELS = noise(10, 2, 96, 96), np.arange(10, dtype="<i4") % 5


def write_matrix(name, array):
    magic = 0x1E3D4C55 if array.dtype == np.uint8 else 0x1E3D4C54
    header = np.array([magic, array.ndim, *array.shape, *[1] * (3 - array.ndim)], "<i4")
    content = header.tobytes() + array.tobytes()
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)


@pytest.fixture(autouse=True)
def _files():
    info = np.zeros((10, 4), "<i4")
    info[5:, 2] = 18
    for stem, suffix in (
        ("5x46789x9x18x6x2x96x96-training", ".gz"),
        ("5x01235x9x18x6x2x96x96-testing", ""),
    ):
        for kind, array in {"dat": IMAGES, "cat": LABELS, "info": info}.items():
            write_matrix(f"smallnorb-{stem}-{kind}.mat{suffix}", array)


def test_the_two_views_are_channels():
    data = kp.load_dataset(".")
    assert data.class_names == ["animal", "human", "airplane", "truck", "car"]
    for split in ("train", "test"):
        images, labels = data.arrays(split)
        np.testing.assert_array_equal(images[..., 1], IMAGES[:, 1])
        assert labels.tolist() == LABELS.tolist()


def test_it_is_resized_and_split_by_azimuth():
    data = kp.load_dataset(".", image_size=32, viewpoints=50)
    assert (data.input_shape, len(data.split("train")), len(data.split("test"))) == (
        (32, 32, 2),
        5,
        5,
    )


def test_a_cut_file_is_named():
    (file,) = Path().glob("*testing-dat.mat")
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(kp.InputError, match=r"testing-dat\.mat is corrupt"):
        kp.load_dataset(".")


def test_the_name_finds_the_files_in_the_data_folder():
    assert kp.load_dataset("smallnorb", data_dir=".").input_shape == (96, 96, 2)
