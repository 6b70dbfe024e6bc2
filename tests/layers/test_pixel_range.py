"""Every usual range of pixels reaches a network as the same numbers."""

import keras
import numpy as np
import pytest
from helpers import assert_close, noise, scores_of, to_numpy

import keras_pscaps as kp
from keras_pscaps.depth import to_8_bits
from keras_pscaps.layers import ContrastGate, PixelNormalization
from keras_pscaps.layers.pixel_range import given_as_levels
from keras_pscaps.pixels import as_image_batch

RANGES = {
    "levels": lambda x: x / 1,
    "unit": lambda x: x / 255,
    "signed": lambda x: x / 127.5 - 1,
    "standardised": lambda x: (x / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225],
}


def photos():
    """With a dim one and a bright one, which alone would look like another range."""
    images = noise(4, 24, 24, 3).astype("float32")
    images[0], images[1] = 90 + images[0] // 4, 200 + images[1] // 5
    images[2, 0, :2] = [[0], [255]]
    return images


@pytest.mark.parametrize("name", RANGES)
def test_a_new_model_learns_its_range_and_keeps_it(name):
    images, inputs = photos(), keras.Input((None, None, 3))
    own = RANGES[name](images).astype("float32")
    model = keras.Model(inputs, PixelNormalization([0.3] * 3, [0.1] * 3)(inputs))
    expected = (images / 255 - 0.3) / 0.1
    assert_close(model(own, training=True), expected, 1e-4)
    model.save("model.keras")
    loaded = keras.models.load_model("model.keras")
    for pixels in (own, images):
        assert_close(loaded(pixels[:2]), expected[:2], 1e-4)


def test_a_model_of_signed_pixels_takes_0_to_1_too():
    layer, images = PixelNormalization([0.5] * 3, [0.25] * 3), noise(4, 8, 8, 3)
    expected = layer(RANGES["signed"](images), training=True)
    assert_close(layer(images / 255), expected, 1e-4)


def test_a_trained_model_answers_alike_in_every_range(mnist_model, digits):
    images = digits[0][:6]
    unit, expected = images / 255, scores_of(mnist_model, images)
    batches = (unit, 2 * unit - 1, (unit - 0.1307) / 0.3081, [*unit[:3], *images[3:]])
    for pixels in batches:
        assert_close(scores_of(mnist_model, pixels), expected, 1e-4)
    resized = keras.ops.image.resize(unit.astype("float32"), (32, 32), "bicubic")
    assert to_numpy(resized).max() > 1
    assert_close(mnist_model(resized), mnist_model(255 * resized), 1e-4)


def test_dark_images_stay_dark():
    layer, dark = PixelNormalization([0], [1 / 255]), noise(2, 8, 8, 1) // 64
    assert_close(layer(dark), dark)
    with given_as_levels():
        assert_close(layer(dark // 2), dark // 2)


def test_the_gate_of_an_older_file_reads_the_range_itself():
    gate, images = ContrastGate(2, 8), noise(1, 6, 6, 1).astype("float32")
    assert_close(gate([np.ones((1, 3, 3, 1), "float32"), images / 255]), np.ones((1, 3, 3, 1)))


def test_scenes_keep_the_range_of_their_images(digits):
    images, labels = digits[0][:8], digits[1][:8]
    signed = RANGES["signed"](images).astype("float32")
    scenes = [
        kp.make_scenes((x, labels), 10, layout="scatter").arrays()[0] for x in (images, signed)
    ]
    assert_close(RANGES["signed"](scenes[0]), scenes[1])


def test_stored_pixels_may_overshoot_but_not_be_standardised():
    assert to_8_bits(np.array([-0.05, 0.5, 1.0000002]), "x").tolist() == [0, 128, 255]
    assert to_8_bits(np.array([-9.0, 100, 270]), "x").tolist() == [0, 100, 255]
    with pytest.raises(kp.InputError, match="normalised"):
        to_8_bits(np.array([-0.42, 2.8]), "x")


@pytest.mark.parametrize("shape", [(3, 28, 28), (28, 28, 3), (2, 1, 28, 28)])
def test_a_colour_image_is_never_a_batch_of_grey_ones(shape):
    with pytest.raises(kp.InputError, match="channel"):
        as_image_batch(np.zeros(shape), 1)
