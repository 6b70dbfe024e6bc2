"""Every function that takes a model works on a user's own, or says what it lacks."""

from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, save_image, scores_of, to_numpy
from keras import layers

import keras_pscaps as kp


def convolution():
    return layers.Conv2D(16, 5, strides=2, activation="relu")


def head():
    return [kp.PrimaryCapsReshape(8, gain=0.001), kp.PSCapsule(10, 4), kp.CapsuleLength()]


def nested():
    inner, images = keras.Input((None, None, 1)), keras.Input((None, None, 1))
    flipped = layers.RandomFlip()(inner)
    x = keras.Model(inner, layers.BatchNormalization()(convolution()(flipped)))(images)
    return keras.Model(images, keras.Sequential([layers.Dropout(0.5), *head()])(x) / 2)


def added():
    model = keras.Sequential()
    for layer in [keras.Input((None, None, 1)), convolution(), *head()]:
        model.add(layer)
    return model


class Subclassed(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.parts = [layers.RandomFlip(), convolution(), *head()]

    def call(self, images):
        for part in self.parts:
            images = part(images)
        return images


@pytest.mark.parametrize("make", [nested, added, Subclassed])
@pytest.mark.slow
def test_every_tool_runs_the_model_as_inference_does_and_leaves_it_so(make, digits):
    model, images, few = make(), digits[0][:2], (digits[0][:8], digits[1][:8])
    before = to_numpy(model(images / 1, training=False))
    for function in (kp.probam, kp.grad_cam, kp.first_layer_map):
        maps = function(model, images)
        assert (maps.shape[:3], maps.max()) == ((2, 28, 28), pytest.approx(1, abs=1e-3))
    for found, scores in zip(kp.locate(model, images, threshold=0), before, strict=True):
        assert_close(np.array([each.score for each in found]), np.sort(scores)[::-1])
    assert kp.look_inside(model, images).positions == (12, 12)
    right = to_numpy(model(few[0] / 1, training=False)).argmax(axis=1) == few[1]
    assert kp.evaluate(model, few)["sa"] == right.mean()
    kp.export(model, "served")
    served = tf.saved_model.load("served")
    for endpoint in (served.serve, served.explain):
        assert_close(endpoint(images.astype("float32"))["scores"], before)
    model.save("after.keras")
    loaded = keras.models.load_model("after.keras", {"Subclassed": Subclassed})
    assert_close(loaded(images / 1, training=False), before)


@pytest.mark.slow
def test_callbacks_watch_a_subclass_that_fit_builds(digits):
    model, few = Subclassed(), (digits[0][:8], digits[1][:8])
    model.compile("sgd", kp.MarginLoss(), run_eagerly=True)
    watchers = [kp.Top2Evaluation(kp.make_scenes(few, 10)), kp.ProbAMCallback(few, num_images=1)]
    history = model.fit(few[0] / 1, few[1], callbacks=watchers, verbose=0).history
    assert history["ta"] == [kp.evaluate(model, few)["ta"]]
    assert Path("heatmaps/epoch_001.png").exists()


def test_grad_cam_of_a_confident_softmax(digits):
    pooled = [keras.Input((28, 28, 1)), convolution(), layers.GlobalAveragePooling2D()]
    model = keras.Sequential([*pooled, layers.Dense(10, activation="softmax")])
    model.layers[-1].kernel.assign(model.layers[-1].kernel * 100)
    assert scores_of(model, digits[0][:4]).max() == 1
    assert kp.grad_cam(model, digits[0][:4]).max() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("function", [kp.probam, kp.grad_cam, kp.locate])
def test_a_model_that_cannot_serve_says_why(function):
    unfinished = keras.Sequential([keras.Input((8, 8, 1)), convolution()])
    lacks = (Subclassed(), "Call it once"), (unfinished, "CapsuleLength"), ("run", "load_model")
    for model, lack in lacks:
        with pytest.raises(kp.InputError, match=lack):
            function(model, np.zeros((1, 8, 8, 1)))


def test_channels_first_is_explained():
    keras.config.set_image_data_format("channels_first")
    try:
        with pytest.raises(kp.InputError, match="channels_last"):
            kp.load_model("mnist")
    finally:
        keras.config.set_image_data_format("channels_last")


def test_facts_attach_to_any_model_and_are_saved_with_it(digits):
    model, names = nested(), list("abcdefghij")
    kp.save_model(kp.with_info(model, names, (28, 28, 1)), "mine.keras")
    file = save_image(Path("digit.png"), digits[0][0])
    (found,) = kp.predict_files(kp.load_model("mine.keras"), file)
    assert_close(
        np.array([found.scores[name] for name in names]),
        model(digits[0][:1] / 1, training=False)[0],
    )
    with pytest.raises(kp.InputError, match="each of 10 classes"):
        kp.with_info(model, names[:3], (28, 28, 1))
