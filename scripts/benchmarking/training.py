"""Our training: the real command, and a user's own `model.fit`.

A round is a stretch of steps within an epoch. Starting an epoch takes as long as a few steps, and
a real one has hundreds, so timing whole short epochs would mostly weigh their start.
"""

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarking import BATCH_SIZE, Referee, has_nvidia_gpu, random_data

_STEPS_PER_ROUND = 256 if has_nvidia_gpu() else 12
_ROUNDS_PER_EPOCH = 10


def _rounds_callback(referee: Referee, steps: int, batch_size: int) -> Any:
    import keras

    class Rounds(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
            self.first: int | None = None

        def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
            if self.first is not None:
                if batch - self.first < steps:
                    return
                referee.end_round((batch - self.first) * batch_size)
            self.first = batch
            referee.start_round()

    return Rounds()


def command(referee: Referee, shape: list[int], flags: list[str]) -> None:
    """Runs `keras-pscaps train`, which pauses between rounds."""
    # The command sets this before TensorFlow loads; the import below would come too early.
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"
    import keras

    from keras_pscaps.cli.main import main

    fit, rounds = keras.Model.fit, _rounds_callback(referee, _STEPS_PER_ROUND, BATCH_SIZE)

    def timed_fit(*arguments: Any, callbacks: list[Any], **options: Any) -> Any:
        return fit(*arguments, callbacks=[*callbacks, rounds], **options)

    keras.Model.fit = timed_fit
    with tempfile.TemporaryDirectory() as folder:
        images, labels = random_data(_ROUNDS_PER_EPOCH * _STEPS_PER_ROUND * BATCH_SIZE, shape)
        data = Path(folder) / "data.npz"
        np.savez(data, x_train=images, y_train=labels, x_test=images[:20], y_test=labels[:20])
        budget = ["--epochs", "1000", "--validation-split", "0"]
        main(["train", "--data", str(data), "--out", f"{folder}/run", *budget, *flags])


def own_fit(
    referee: Referee,
    shape: list[int],
    classes: int = 10,
    batch_size: int = BATCH_SIZE,
    steps: int = _STEPS_PER_ROUND,
    split: bool = False,
) -> None:
    import keras_pscaps as kp
    from keras_pscaps.training.engines import count_shares

    model = kp.build_model("ps", num_classes=classes, input_shape=shape)
    if split:
        kp.split_over_cores(model, count_shares(batch_size))
    images, labels = random_data(_ROUNDS_PER_EPOCH * steps * batch_size, shape, classes)
    rounds = _rounds_callback(referee, steps, batch_size)
    model.fit(images, labels, batch_size, epochs=1000, callbacks=[rounds], verbose=0)
