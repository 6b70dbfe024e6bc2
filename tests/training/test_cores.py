import os

import keras
import numpy as np
import pytest
from helpers import assert_close, ready_to_fit, run_python, save_shapes, scores_of, shapes_data
from tensorflow.python.eager.context import context

import keras_pscaps as kp
from keras_pscaps.cli import startup
from keras_pscaps.training import cores, engines, run

pytestmark = pytest.mark.slow

COMMAND = """
import sys, tensorflow as tf, keras_pscaps as kp
from keras_pscaps.cli.main import main
assert main(sys.argv[1:]) == 0
assert tf.config.threading.get_intra_op_parallelism_threads() == 1
"""


def small_model(frozen_norms=False, **options):
    keras.utils.set_random_seed(0)
    model = kp.build_model("ps", num_classes=3, input_shape=(12, 12, 1), depth=1, **options)
    if frozen_norms:
        for layer in model.layers:
            layer.trainable = not isinstance(layer, keras.layers.BatchNormalization)
        model.compile(keras.optimizers.SGD(1.0), model.loss, metrics=["accuracy"])
    return ready_to_fit(model)


def test_uneven_shares_sum_to_the_step_of_the_whole_batch():
    images, labels = shapes_data(19)
    whole, split = (small_model(frozen_norms=True, decoder=True) for _ in range(2))
    before = whole.get_layer("ps_head").kernel.numpy()
    kp.split_over_cores(split, 3)
    options = {"sample_weight": np.linspace(0.5, 2, 19), "shuffle": False, "verbose": 0}
    expected, found = (m.fit(images, labels, 11, **options).history for m in (whole, split))
    assert found == {name: pytest.approx(value, rel=1e-4) for name, value in expected.items()}
    assert np.abs(whole.get_layer("ps_head").kernel.numpy() - before).max() > 1e-4
    for ours, theirs in zip(split.get_weights(), whole.get_weights(), strict=True):
        assert_close(ours, theirs)


def test_batch_norm_sees_each_share_alone():
    images, labels = shapes_data(8)
    images[4:] //= 4
    model = small_model()
    halves = [model(half.astype("float32"), training=True) for half in np.split(images, 2)]
    kp.split_over_cores(model)
    loss, _ = model.train_on_batch(images, labels)
    assert_close(loss, model.loss(labels, np.concatenate(halves)))


@pytest.mark.parametrize("precision", ["float32", "mixed_float16"])
def test_a_last_batch_of_one_trains_and_the_model_saves(precision):
    images, labels = shapes_data(33)
    model = small_model(precision=precision)
    kp.split_over_cores(model)
    losses = model.fit(images, labels, 16, epochs=4, shuffle=False, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    model.save("model.keras")
    assert_close(
        scores_of(keras.models.load_model("model.keras"), images), scores_of(model, images)
    )


def test_several_threads_an_op_get_advice(monkeypatch):
    model = small_model()
    monkeypatch.delenv("TF_NUM_INTRAOP_THREADS")
    with pytest.warns(UserWarning, match="TF_NUM_INTRAOP_THREADS=1"):
        kp.split_over_cores(model)
    with pytest.raises(kp.InputError, match=r"already started.*TF_NUM_INTRAOP_THREADS=1"):
        kp.train(kp.TrainConfig("mnist_sample", strategy="cores"), "run")


@pytest.mark.parametrize(("batch_size", "shares"), [(8, 1), (48, 3), (256, 4)])
def test_a_share_has_a_core_and_sixteen_images(batch_size, shares, monkeypatch):
    asked = []
    monkeypatch.setattr(engines, "usable_cores", lambda: 4)
    monkeypatch.setattr(engines.FitEngine, "run_epoch", lambda *_: {})
    monkeypatch.setattr(cores, "split_over_cores", lambda _, count: asked.append(count))
    batches = kp.load_dataset(save_shapes("shapes.npz")).numpy_batches("train", batch_size)
    engine = engines.CoresEngine()
    for epoch in range(2):
        engine.run_epoch(None, batches, epoch, None)
    assert asked == [shares]


@pytest.mark.parametrize(
    ("task", "count", "sleeps"),
    [("detect", 2, True), ("detect", 16, False), ("classify", 2, False)],
)
def test_threads_sleep_where_a_detectors_scenes_need_their_core(task, count, sleeps, monkeypatch):
    monkeypatch.setattr(context(), "_config", None)
    monkeypatch.setattr(run, "usable_cores", lambda: count)
    with pytest.raises(kp.InputError, match="absent"):
        kp.train(kp.TrainConfig("absent", task=task), "run")
    assert context().config.experimental.disable_thread_spinning is sleeps


@pytest.mark.parametrize(
    ("command", "count", "threads"),
    [
        ("train --task detect", 2, "1"),
        ("teach --model absent", 2, "1"),
        ("train --task detect", 16, None),
        ("train", 2, None),
    ],
)
def test_on_two_cores_a_command_leaves_one_for_scenes(command, count, threads, cli, monkeypatch):
    names = "TF_NUM_INTRAOP_THREADS", "OPENCV_FOR_THREADS_NUM"
    monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if k not in names})
    monkeypatch.setattr(startup, "usable_cores", lambda: count)
    cli(*command.split(), "--data", "absent", "--out", "run")
    assert [os.environ.get(name) for name in names] == [threads] * 2


def test_the_command_sets_the_threads_itself(monkeypatch):
    monkeypatch.delenv("TF_NUM_INTRAOP_THREADS")
    save_shapes("shapes.npz")
    arguments = [
        "train",
        "--data",
        "shapes.npz",
        "--strategy",
        "cores",
        "--epochs",
        "1",
        "--depth",
        "1",
    ]
    assert "Model: run" in run_python(COMMAND, *arguments)
