"""Our training: the real command, and a user's own `model.fit`."""

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarking import BATCH_SIZE, Referee, random_data, steps_per_round


def command(referee: Referee, shape: list[int], flags: list[str]) -> None:
    """Runs `keras-pscaps train`, pausing before each epoch. A round is one epoch's training."""
    # The command sets this before TensorFlow loads; the import below would come too early.
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"
    from keras_pscaps.cli.main import main
    from keras_pscaps.training.engines import FitEngine

    count, run_epoch = steps_per_round() * BATCH_SIZE, FitEngine.run_epoch

    def timed_epoch(*arguments: Any) -> Any:
        return referee.time_round(lambda: run_epoch(*arguments), count)

    FitEngine.run_epoch = timed_epoch  # type: ignore[method-assign, assignment]
    with tempfile.TemporaryDirectory() as folder:
        images, labels = random_data(count, shape)
        data = Path(folder) / "data.npz"
        np.savez(data, x_train=images, y_train=labels, x_test=images[:20], y_test=labels[:20])
        budget = ["--epochs", "1000", "--validation-split", "0"]
        main(["train", "--data", str(data), "--out", f"{folder}/run", *budget, *flags])


def own_fit(
    referee: Referee,
    shape: list[int],
    classes: int = 10,
    batch_size: int = BATCH_SIZE,
    steps: int | None = None,
) -> None:
    import keras_pscaps as kp

    model = kp.build_model("ps", num_classes=classes, input_shape=shape)
    images, labels = random_data((steps or steps_per_round()) * batch_size, shape, classes)
    referee.repeat(lambda: model.fit(images, labels, batch_size, verbose=0), len(images))
