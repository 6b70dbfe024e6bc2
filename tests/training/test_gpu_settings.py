"""Each setting that is chosen only on a GPU, forced on the CPU."""

import keras
import numpy as np
import pytest
import shapes
import tensorflow as tf
from helpers import assert_close, ready_to_fit, save_shapes, scores_of, shapes_data

import keras_pscaps as kp
from keras_pscaps.models import compiling
from keras_pscaps.training.engines import FitEngine

pytestmark = pytest.mark.slow


def test_fit_runs_the_steps_that_it_is_asked_for(monkeypatch):
    monkeypatch.setattr(compiling, "has_gpu", lambda: True)
    model = kp.build_model("gap", num_classes=3, input_shape=(12, 12, 1), depth=1)
    data = tf.data.Dataset.from_tensor_slices(shapes_data(8)).batch(4).repeat()
    ready_to_fit(model).fit(data, steps_per_epoch=5, epochs=2, verbose=0)
    assert int(model.optimizer.iterations) == 10


@pytest.mark.parametrize(
    ("task", "precision", "gpu_first"),
    [
        ("classify", "mixed_float16", True),
        ("detect", "mixed_bfloat16", False),
    ],
)
def test_a_run_moves_between_kinds_of_machine(
    task, precision, gpu_first, tmp_path, monkeypatch, no_reports
):
    if task == "detect":
        config = shapes.quick_config(shapes.save_coco(tmp_path / "d"), precision=precision)
    else:
        options = {"epochs": 2, "batch_size": 8, "depth": 1, "validation_split": 0}
        config = kp.TrainConfig(save_shapes("a.npz", 30), precision=precision, **options)
    seen, run_epoch = [], FitEngine.run_epoch

    def watched(self, model, batches, epoch, progress):
        if len(seen) == 1 and compiling.has_gpu() == gpu_first:
            raise KeyboardInterrupt
        seen.append((model.jit_compile, model.steps_per_execution))
        return run_epoch(self, model, batches, epoch, progress)

    monkeypatch.setattr(FitEngine, "run_epoch", watched)
    monkeypatch.setattr(compiling, "has_gpu", lambda: gpu_first)
    with pytest.raises(KeyboardInterrupt):
        kp.train(config, "run")
    monkeypatch.setattr(compiling, "has_gpu", lambda: not gpu_first)
    kp.train(None, "run", resume=True)
    assert seen == [(True, 32), (False, 1)][:: 1 if gpu_first else -1]
    optimizer = keras.models.load_model("run/checkpoint.keras").optimizer
    assert int(getattr(optimizer, "inner_optimizer", optimizer).iterations) == 6
    model = kp.load_model("run")
    images = np.full((2, 16, 16, model.inputs[0].shape[-1]), 99)
    assert_close(model.predict(images, verbose=0), scores_of(model, images))
    assert {layer.dtype_policy.name for layer in model.layers} == {"float32"}
