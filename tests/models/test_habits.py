"""The ways in which people really use Keras."""

import re
from functools import partial
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import ROOT, assert_close, noise, ready_to_fit, save_image, scores_of, to_numpy
from keras import layers

import keras_pscaps as kp
from keras_pscaps import backends
from keras_pscaps.models.parts import rebuilt


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pixels", "labels", "steps"),
    [
        (lambda x: x / 255, partial(tf.one_hot, depth=10), None),
        (lambda x: x / 127.5 - 1, lambda y: y[:, None], 115),
        (lambda x: (x - 33) / 79, tf.identity, 115),
    ],
    ids=["0 to 1, one-hot, no schedule", "-1 to 1, a column", "standardised"],
)
def test_the_readme_example(pixels, labels, steps, digits, monkeypatch):
    def batches(data, split):
        own = data.numpy_batches(split, 32).dataset()
        return own.map(lambda x, y: (pixels(tf.cast(x, "float32")), labels(y)))

    def build_model(*arguments, dataset, build=kp.build_model):
        """Shallow, and with no schedule or one that the epoch outruns."""
        if dataset == "mnist":
            return ready_to_fit(build(*arguments, dataset, depth=1, total_steps=steps))

    monkeypatch.setattr(kp.ImageData, "batches", batches)
    monkeypatch.setattr(kp, "build_model", build_model)
    examples = re.findall(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(), re.S | re.M)
    exec(next(code for code in examples if "build_model" in code), {})
    served, images = tf.saved_model.load("saved_model"), digits[0].astype("float32")
    scores = served.serve(pixels(images))["scores"].numpy()
    assert np.mean(scores.argmax(axis=1) == digits[1]) > 0.85
    for other in (images, images / 255):
        assert_close(served.serve(other)["scores"], scores, 0.01)


def test_accuracy_takes_every_form_of_label_in_any_order():
    metric, labels = kp.Accuracy(), np.array([0, 1, 2, 2])
    scores, rows = np.eye(3, dtype="float32")[[0, 1, 2, 1]], np.eye(3)[labels]
    for form in (rows, labels, 0.1 + 0.7 * rows, labels[:, None], np.maximum(rows, [1, 0, 0])):
        assert float(metric(form, scores)) == 0.75


def test_the_schedule_goes_on_past_its_end():
    schedule = kp.build_model("gap", "mnist", depth=1, total_steps=100).optimizer._learning_rate
    schedule = keras.optimizers.schedules.deserialize(
        keras.optimizers.schedules.serialize(schedule)
    )
    rates = [float(schedule(step)) for step in (100, 101, 110, 9000)]
    assert rates == pytest.approx([0, 2e-4, 2e-3, 2e-3], abs=1e-7)


def test_keras_seed_reaches_the_batches(sample):
    def first_labels(seed):
        keras.utils.set_random_seed(seed)
        return sample.numpy_batches().batch(0, 0)[1].tolist()

    assert first_labels(1) == first_labels(1) != first_labels(2)


def test_a_model_keeps_the_order_of_keras_folder_loader(monkeypatch):
    for label in range(11):
        save_image(Path(f"photos/{label}/0.png"), noise(4, 4, 1))
    load = partial(keras.utils.image_dataset_from_directory, "photos", verbose=False)
    model = kp.build_model("gap", num_classes=11, input_shape=(4, 4, 3), depth=1)
    monkeypatch.setattr(type(model), "fit", lambda *_: None)
    model.fit(load().prefetch(1))
    assert kp.model_info(model)["class_names"][:4] == ["0", "1", "10", "2"]
    model.optimizer.iterations.assign(1)
    with pytest.raises(kp.InputError, match="class_names"):
        model.evaluate(load(class_names=[*map(str, range(11))]))


@pytest.mark.parametrize(
    ("first_step", "expected"),
    [
        (layers.Rescaling(1 / 127.5, -1), [-1, 1]),
        (lambda x: x - 110, [-110, 145]),
        (lambda x: (x - 0.5) / 0.2, [-2.5, 2.5]),
        (layers.Identity(), [-2, 2]),
    ],
)
def test_a_backbone_is_normalised_once(first_step, expected):
    images = keras.Input((None, None, 1))
    backbone = keras.Model(images, layers.Conv2D(2, 1, 16)(first_step(images)))
    model = kp.build_model("gap", num_classes=2, input_shape=(16, 16, 1), backbone=backbone)
    pixels = model.get_layer("normalization")(np.reshape([0.0, 255.0], (1, 1, 2, 1)))
    assert_close(to_numpy(first_step(pixels)).ravel(), np.array(expected), 1e-4)


def test_a_backbone_keeps_the_arguments_of_its_calls():
    images, frozen = keras.Input((4, 4, 1)), keras.Sequential([layers.Dropout(0.5)])
    copy = rebuilt(keras.Model(images, frozen(images, training=False)), (None, None, 1))
    assert_close(copy(np.ones((1, 4, 4, 1)), training=True), np.ones((1, 4, 4, 1)))


def test_a_model_records_what_it_runs():
    options = {"depth": 1, "primary_dim": 16, "capsule_dim": 4}
    model = kp.build_model("ps", "mnist", routing=kp.KMeansRouting(5, "cosine"), **options)
    info = kp.model_info(model)
    assert (info["iterations"], info["similarity"], info["capsule_dim"]) == (5, "cosine", 4)
    assert tuple(model.get_layer("ps_head").kernel.shape) == (10, 4, 16)


def test_a_network_of_ones_own_can_say_its_range():
    network = keras.Sequential([keras.Input((2, 2, 1)), layers.Flatten(), layers.Dense(2)])
    images = noise(3, 2, 2, 1)
    as_it_is = kp.with_info(network, "ab", (2, 2, 1))
    assert_close(scores_of(as_it_is, images / 255), scores_of(network, images / 255))
    signed = kp.with_info(network, "ab", (2, 2, 1), pixel_range=(-1, 1))
    assert_close(scores_of(signed, images), scores_of(network, images / 127.5 - 1))


@pytest.mark.parametrize(("visible", "is_told"), [("0", True), ("-1", False)])
def test_a_gpu_without_its_libraries_is_named(visible, is_told, tmp_path, monkeypatch):
    Path("nvidia-smi").write_text("#!/bin/sh\necho GPU 0: a card\n")
    Path("nvidia-smi").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: [])
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _: [])
    assert "the CPU" in backends.device_line()
    assert ("CUDA libraries" in backends.device_line()) == is_told
