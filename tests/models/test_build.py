from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import (
    NETWORK,
    assert_close,
    noise,
    ready_to_fit,
    reference_model,
    scores_of,
    shapes_data,
)

import keras_pscaps as kp
from keras_pscaps.layers import PixelNormalization
from keras_pscaps.models.heads import HEADS
from keras_pscaps.recipes import RECIPES


def small_model(head="ps", side=12, **options):
    return kp.build_model(
        head,
        num_classes=3,
        input_shape=(side, side, 1),
        **{"depth": None if HEADS[head].whole_network else 1} | options,
    )


# `test_gpu_settings.py` covers `ps` and `ps_window`, and the layers' contract covers the rest.
@pytest.mark.slow
@pytest.mark.parametrize("head", ["fc", "em"])
def test_heads_train_under_xla_and_reload(head, monkeypatch):
    side = 17 if head == "em" else 8
    model = ready_to_fit(small_model(head, side, jit_compile=True, iterations=2))
    images, labels = shapes_data(9, side)
    traced, call = [], PixelNormalization.call
    monkeypatch.setattr(
        PixelNormalization,
        "call",
        lambda self, x, **k: traced.append(x.shape) or call(self, x, **k),
    )
    losses = model.fit(images, labels, batch_size=8, epochs=4, verbose=0).history["loss"]
    assert model.jit_compile
    assert losses[-1] < losses[0]
    # XLA compiles once for each trace and shape: here a full batch, and a last batch of one.
    assert len(traced) <= 2
    model.save("model.keras")
    loaded = keras.models.load_model("model.keras")
    assert_close(scores_of(loaded, images), scores_of(model, images))
    assert kp.model_info(loaded) == kp.model_info(model)
    assert int(loaded.optimizer.iterations) == 8


@pytest.mark.slow
def test_parity_under_xla():
    scores = reference_model("ps", jit_compile=True).predict_on_batch(NETWORK["pairs"])
    assert_close(scores, NETWORK["ps/pairs/scores"], 1e-4)


@pytest.mark.parametrize("head", ["ps", "fc", "cnn", "gap", "gmp"])
def test_tiny_images_many_classes_and_any_size(head):
    model = kp.build_model(head, num_classes=68, input_shape=(8, 8, 3), depth=1)
    for shape in ((1, 8, 8, 3), (2, 9, 31, 3), (1, 1, 1, 3)):
        scores = scores_of(model, noise(*shape))
        assert scores.shape == (shape[0], 68)
        assert ((scores >= 0) & (scores <= 1)).all()


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
@pytest.mark.slow
def test_mixed_precision_then_float32(policy):
    model, (images, labels) = ready_to_fit(small_model(precision=policy)), shapes_data(12)
    assert keras.config.dtype_policy().name == "float32"
    assert model.get_layer("stem_conv").compute_dtype == policy.removeprefix("mixed_")
    losses = [model.train_on_batch(images, labels)[0] for _ in range(12)]
    assert losses[-1] < losses[0]
    model.save("model.keras")
    loaded = keras.models.load_model("model.keras")
    assert_close(scores_of(loaded, images), model(images))
    assert int(loaded.optimizer.iterations) == int(model.optimizer.iterations) > 0
    plain = kp.load_model("model.keras")
    assert {layer.compute_dtype for layer in plain.layers} == {"float32"}
    assert_close(scores_of(plain, images), model(images), 0.05)


def test_a_later_default_does_not_change_a_saved_model():
    earlier, images = replace(RECIPES["tuned"], ps_gain=9.0), noise(2, 12, 12, 1)
    model = small_model(class_names=["é", "<b>", "$x$"], recipe=earlier)
    kp.set_threshold(model, 0.3)
    kp.save_model(model, "model.keras")
    loaded = kp.load_model("model.keras")
    info = kp.model_info(loaded)
    assert (info["class_names"], info["threshold"]) == (["é", "<b>", "$x$"], 0.3)
    assert info["recipe"]["ps_gain"] == 9.0
    assert_close(loaded(images), model(images), 0)


def test_schedule_needs_total_steps_and_the_tuned_recipe():
    schedule = small_model(total_steps=100).optimizer._learning_rate
    first, peak, last = (float(schedule(step)) for step in (0, 10, 100))
    assert first < peak == pytest.approx(RECIPES["tuned"].peak_learning_rate)
    assert last == pytest.approx(0, abs=1e-6)
    paper = small_model(total_steps=100, recipe="paper").optimizer
    assert isinstance(paper, keras.optimizers.Adam)
    assert float(paper.learning_rate) == pytest.approx(1e-3)


@pytest.mark.parametrize(("head", "routing"), [("ps", "uniform"), ("cnn", None)])
@pytest.mark.slow
def test_a_heads_scale_covers_its_first_kernel_and_that_kernels_steps(head, routing):
    def start_and_step(scales):
        keras.utils.set_random_seed(0)
        recipe = replace(RECIPES["tuned"], head_scales=scales, head_rates={}, weight_decay=0)
        model = small_model(head, routing=routing, recipe=recipe)
        optimizer = kp.ConvMuon.from_config(model.optimizer.get_config())
        weights = {w.path: w for w in model.trainable_weights}
        start = {path: w.numpy() for path, w in weights.items()}
        optimizer.apply([keras.ops.ones_like(w) for w in weights.values()], [*weights.values()])
        return {path: (start[path], w.numpy() - start[path]) for path, w in weights.items()}

    plain, scaled = start_and_step({}), start_and_step({"ps": 9, "ps:uniform": 0.25, "cnn": 0.25})
    first = {"ps": "ps_head/kernel", "cnn": "cnn_hidden/kernel"}[head]
    assert np.abs(plain[first][1]).min() > 1e-3
    for path in plain:
        factor = 0.25 if path == first else 1
        assert_close(np.array(scaled[path]), factor * np.array(plain[path]), 1e-6)


def test_a_heads_rate_yields_to_a_given_one():
    recipe = kp.Recipe(
        "mine", learning_rate=0.004, peak_learning_rate=0.02, head_rates={"gap": 0.5}
    )

    def rate(head, **options):
        rate = small_model(head, recipe=recipe, **options).optimizer._learning_rate
        return pytest.approx(float(rate(1) if callable(rate) else rate))

    assert (rate("gap"), rate("gmp"), rate("gap", total_steps=9)) == (0.002, 0.004, 0.01)
    assert rate("gap", learning_rate=0.3) == 0.3
    with pytest.raises(kp.InputError, match="above zero"):
        replace(recipe, head_rates={"gap": 0})


def test_gpu_defaults(monkeypatch):
    gpu = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind=None: [gpu])
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind=None: [])
    assert not small_model().jit_compile
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind=None: [gpu])
    assert small_model().jit_compile


@pytest.mark.slow
def test_decoder_trains_and_leaves_one_input():
    model, (images, labels) = ready_to_fit(small_model(decoder=True)), shapes_data(24)

    def error():
        return np.abs(kp.vary_dimensions(model, images[0], [0])[0, 0] - images[0]).mean()

    before = error()
    model.fit(images, labels, batch_size=4, epochs=6, verbose=0)
    assert error() < before / 2
    kp.save_model(model, "model.keras")
    loaded = kp.load_model("model.keras")
    assert scores_of(loaded, noise(2, 12, 30, 1)).shape == (2, 3)
    drawn = kp.vary_dimensions(loaded, images[0])
    assert drawn.shape == (8, 11, 12, 12, 1)
    assert np.abs(drawn[:, 0] - drawn[:, -1]).max() > 1
    kp.save_dimension_sheet(loaded, images[0], "sheet.png")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"head": "resnet", "dataset": "mnist"}, "ps, fc, cnn"),
        ({"dataset": "imagenet"}, "mnist, fashion_mnist, svhn, cifar10, stl10"),
        ({"dataset": "mnist", "recipe": "best"}, "paper, tuned"),
        ({"num_classes": 3}, "input_shape"),
        ({"input_shape": (8, 8, 1)}, "num_classes"),
        ({"head": "cnn", "dataset": "mnist", "routing": "dynamic"}, "no capsules"),
        ({"dataset": "cifar10", "mean": (0.1, 0.2)}, "one number or 3"),
        ({"dataset": "svhn", "weights": "pretrained"}, "cifar10, fashion_mnist, mnist"),
        ({"dataset": "mnist", "weights": "pretrained", "routing": "uniform"}, "another routing"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(kp.InputError, match=message):
        kp.build_model(**options)


def test_wrong_number_of_channels(mnist_model):
    colour = noise(2, 28, 28, 3)
    with pytest.raises(ValueError, match=r"expected (shape=.*, 1\)|axis -1 .* value 1)"):
        mnist_model(colour)
    with pytest.raises(kp.InputError, match="1 channel"):
        kp.probam(mnist_model, colour)
    with pytest.raises(kp.InputError, match="channels=1"):
        kp.evaluate(mnist_model, colour, [0, 1])


def test_things_that_are_not_a_keras_file(tmp_path):
    (tmp_path / "served").mkdir()
    (tmp_path / "served/saved_model.pb").touch()
    (tmp_path / "cut.keras").write_bytes(b"PK\x03\x04")
    for name, message in {"served": "SavedModel", "cut.keras": "whole", "nil": "no model"}.items():
        with pytest.raises(kp.InputError, match=message):
            kp.load_model(name)


@pytest.mark.slow
def test_bare_fit_learns_digits(sample):
    model = kp.build_model("ps", "mnist", depth=1)
    model.fit(*sample.arrays("train"), epochs=2, verbose=0)
    assert kp.evaluate(model, sample)["sa"] > 0.9
