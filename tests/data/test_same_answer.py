"""An image gives the same answer however it was saved or sent."""

import struct
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, noise, save_image
from PIL import Image

import keras_pscaps as kp
from keras_pscaps import prediction
from keras_pscaps.data.decode import open_image
from keras_pscaps.training import setup


@pytest.mark.filterwarnings("ignore:Some 16-bit pixels")
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("channels", [1, 3])
def test_every_depth_in_a_16_bit_file(bits, channels):
    pixels = noise(9, 9, channels)
    wide = np.rint(pixels / 255 * (2**bits - 1)).astype(np.uint16)
    Path("a.png").write_bytes(tf.io.encode_png(wide).numpy())
    assert_close(np.atleast_3d(open_image("a.png")).astype(int), pixels, 1)
    np.savez("a.npz", images=np.stack([wide] * 2), labels=[0, 1])
    assert_close(
        kp.load_dataset("a.npz", test_split=0).arrays("train")[0][0].astype(int), pixels, 1
    )


@pytest.mark.parametrize(
    ("tags", "size"),
    [
        ([(0x112, 3, 1, b"\6\0\0\0"), (0x11A, 2, 3, b"72\0\0")], (4, 8)),
        ([(0x112, 3, 1, b"\6\0\0\0"), (0x128, 8, 1, b"\xff\xff\0\0")], (4, 8)),
        ([(0x112, 2, 2, b"1\0\0\0")], (8, 4)),
        ([(0x112, 3, 1, b"\x63\0\0\0")], (8, 4)),
    ],
)
def test_odd_metadata_never_costs_an_image(tags, size):
    exif = b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(tags))
    exif += b"".join(struct.pack("<HHI4s", *tag) for tag in tags) + bytes(4)
    Image.new("L", (8, 4)).save("a.jpg", exif=exif)
    assert open_image("a.jpg").size == size


def test_a_csv_of_ids_without_extensions():
    for index in range(4):
        save_image(Path(f"id.{index}.{'png' if index else 'JPG'}"), noise(8, 8, 1))
    Path("l.csv").write_text("id,label\n" + "".join(f"id.{i},{i % 2}\n" for i in range(4)))
    assert kp.load_dataset("l.csv", test_split=0).arrays("train")[1].tolist() == [0, 1, 0, 1]


def test_a_model_remembers_the_white_of_its_files():
    for name, peak in {"darker": 1000, "lighter": 1030}.items():
        for index in range(2):
            save_image(
                Path(f"frames/{name}/{index}.png"),
                noise(8, 8, 1, seed=index) // 255 + np.uint16(peak),
            )
    data = kp.load_dataset("frames", test_split=0)
    assert data.arrays("train")[0].max(axis=(1, 2, 3)).tolist() == [62, 62, 64, 64]
    model = setup.first_model(kp.TrainConfig("frames", head="gap", depth=1), data, 1, None)
    assert kp.model_info(model)["white_level"] == 4095
    (photo,) = prediction._read(model, "frames/darker/0.png", None, False)
    assert photo.pixels.max() == 62
