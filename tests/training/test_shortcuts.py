"""Long runs show learnt images less often, and start without the canvas."""

from dataclasses import replace

import keras
import numpy as np
import pytest
from helpers import save_shapes

import keras_pscaps as kp
from keras_pscaps.data.augment import Augmentation
from keras_pscaps.data.pipeline import Batches
from keras_pscaps.data.split import Split
from keras_pscaps.training.classifier.shortcuts import FEWEST_STEPS, Shortcuts
from keras_pscaps.training.engines import FitEngine
from keras_pscaps.training.run_folder import RunFolder

COUNT, EPOCHS = 4000, 20


def shortcuts_for(leads):
    """Each image's label is its own number."""
    split = Split(np.zeros((len(leads), 7, 7, 1), np.uint8), np.arange(len(leads)))
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    batches = Batches(split, 2, Augmentation(canvas=2), shuffle=True, seed=0)
    return Shortcuts(
        model, batches, kp.get_recipe("tuned"), EPOCHS, np.array(leads, "<f4").tobytes()
    )


def test_a_learnt_image_is_shown_less_often_but_never_dropped():
    shortcuts, shown = shortcuts_for([-0.5, 0.5, 0.72, 0.95] * (COUNT // 4)), np.zeros(COUNT)
    for epoch in range(EPOCHS):
        shown[shortcuts.shortened(epoch).split.labels] += 1 / EPOCHS
    np.testing.assert_allclose(shown, [1, 1, 0.5, 0.3] * (COUNT // 4), atol=0.11)


def test_the_canvas_comes_halfway():
    shortcuts = shortcuts_for([1] * 800)
    early, late = (shortcuts.shortened(epoch) for epoch in (EPOCHS // 2 - 1, EPOCHS // 2))
    assert [batches.batch(0, 0)[0].shape[1] for batches in (early, late)] == [7, 14]


def test_the_schedule_keeps_up_with_a_short_epoch():
    shortcuts = shortcuts_for([1] * 800)
    steps = len(shortcuts.shortened(3))
    assert steps == pytest.approx(FEWEST_STEPS, rel=0.15)
    shortcuts.on_train_batch_end(steps // 2 - 1, {"scores": np.zeros((2, 800))})
    assert int(shortcuts.model.optimizer.iterations) == pytest.approx(3.5 * 400, abs=2)


def test_each_score_is_credited_to_its_own_image():
    shortcuts = shortcuts_for([0] * 400)
    _, rows = shortcuts.shortened(3).batch(3, 5)
    scores = np.full((2, 400), 0.25)
    scores[[0, 1], rows] = 0.75, 0.125
    shortcuts.on_train_batch_end(5, {"scores": scores})
    assert shortcuts.leads[rows].tolist() == [0.5, -0.125]
    assert shortcuts.figures() == {"accuracy": 1 / 400, "shown": 1}


def test_which_runs_take_them():
    config = kp.TrainConfig("mnist")
    assert config.resolved().shortcuts
    assert not replace(config, recipe="paper").resolved().shortcuts
    older = kp.TrainConfig.from_json(
        {k: v for k, v in config.to_json().items() if k != "shortcuts"}
    )
    assert config.continuing(older).shortcuts is False
    with pytest.raises(kp.InputError, match="--shortcuts has no meaning"):
        replace(config, task="detect", shortcuts=True)


@pytest.mark.slow
def test_a_stopped_run_ends_with_the_same_weights(monkeypatch, no_reports):
    config = kp.TrainConfig(
        save_shapes("shapes.npz", 900), epochs=2, batch_size=2, depth=1, validation_split=0
    )
    run_epoch, stopped = FitEngine.run_epoch, RunFolder("stopped")
    assert kp.train(config, "whole")["sa"] == 1

    def stop_in_the_last(engine, model, batches, epoch, progress):
        if epoch == 1:
            raise KeyboardInterrupt
        return run_epoch(engine, model, batches, epoch, progress)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FitEngine, "run_epoch", stop_in_the_last)
        kp.train(config, stopped.path)
    kp.train(None, stopped.path, resume=True)
    first, last = stopped.read_history()
    assert first["shown"] == 1 > 0.9 > last["shown"]
    assert last["learning_rate"] == pytest.approx(0, abs=1e-7)
    for ours, theirs in zip(
        *(kp.load_model(run).get_weights() for run in ("whole", "stopped")), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)
