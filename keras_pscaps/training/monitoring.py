"""What a run shows and records while it trains."""

import importlib.util
import math
import time
from typing import Any

import keras
from tqdm import tqdm

from keras_pscaps.backends import BACKEND, import_tensorflow
from keras_pscaps.callbacks import ProbAMCallback, Top2Evaluation
from keras_pscaps.data.image_data import ImageData
from keras_pscaps.data.split import Split
from keras_pscaps.evaluation.classification import scenes_for, single_accuracy
from keras_pscaps.inference import Runner
from keras_pscaps.models.info import has_fixed_size
from keras_pscaps.training.run_folder import RunFolder

_STEPS_TIMED = 30


class Progress(keras.callbacks.Callback):
    """One epoch's progress bar. It also ends the epoch once the loss is not finite.

    Given the `steps_to_come` of the whole run, it says how long they will take.
    """

    def __init__(self, title: str, steps: int, shown: bool, steps_to_come: int = 0) -> None:
        super().__init__()
        self.steps_to_come = steps_to_come if shown else 0
        self._first: tuple[int, float] | None = None
        # A log file gets a line now and then; a terminal gets a live bar.
        self.bar = tqdm(desc=title, total=steps, unit="step", disable=not shown, leave=False)
        if shown and not self.bar.fp.isatty():
            self.bar.mininterval = self.bar.maxinterval = 30

    def on_train_batch_end(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        loss = float((logs or {})["loss"])
        self.bar.set_postfix(loss=f"{loss:.4f}", refresh=False)
        self.bar.update(min(batch + 1, self.bar.total) - self.bar.n)
        if not math.isfinite(loss):
            self.model.stop_training = True
        # The first step compiles, so timing starts after it.
        first_step, start = self._first = self._first or (batch, time.perf_counter())
        if self.steps_to_come and (
            batch >= first_step + _STEPS_TIMED or self.bar.n == self.bar.total
        ):
            pace = (time.perf_counter() - start) / max(1, batch - first_step)
            minutes = max(1, round(pace * self.steps_to_come / 60))
            self.bar.write(f"Training will take about {minutes} minute(s).", self.bar.fp)
            self.steps_to_come = 0


class _SingleEvaluation(keras.callbacks.Callback):
    def __init__(self, singles: Split, model: keras.Model, name: str) -> None:
        super().__init__()
        self.singles, self.scorer, self.name = singles, Runner(model, live=True), name

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        if logs is not None:
            logs[self.name] = single_accuracy(self.scorer(self.singles.images), self.singles.labels)


class _TensorBoard(keras.callbacks.Callback):
    """Keras's own callback needs a compiled model, and these watch a copy that is not."""

    def __init__(self, folder: RunFolder) -> None:
        super().__init__()
        self.summary = import_tensorflow("TensorBoard").summary
        self.writer = self.summary.create_file_writer(str(folder.tensorboard))

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        with self.writer.as_default():
            for name, value in (logs or {}).items():
                self.summary.scalar(name, value, step=epoch + 1)
        self.writer.flush()


def can_pair(model: keras.Model, singles: Split) -> bool:
    return not has_fixed_size(model) and len(set(singles.labels.tolist())) > 1


def classifier_callbacks(
    model: keras.Model, data: ImageData, folder: RunFolder, test_curves: bool
) -> list[keras.callbacks.Callback]:
    """`test_curves` scores the test split too, as the paper does. No score chooses an epoch."""
    validation, test = data.splits.get("validation"), data.split("test")
    callbacks: list[keras.callbacks.Callback] = []
    for prefix, singles in {"val_": validation, "test_": test if test_curves else None}.items():
        if singles:
            callbacks.append(_SingleEvaluation(singles, model, f"{prefix}sa"))
        if singles and can_pair(model, singles):
            callbacks.append(Top2Evaluation(scenes_for(model, singles), prefix))
    shown = validation or test
    shown = scenes_for(model, shown) if can_pair(model, shown) else shown
    return [*callbacks, ProbAMCallback(shown, folder.heatmaps)]


def started(
    callbacks: list[keras.callbacks.Callback], model: keras.Model, folder: RunFolder
) -> list[keras.callbacks.Callback]:
    """The callbacks, and TensorBoard's if it is installed, set to watch the model."""
    if BACKEND == "tensorflow" and importlib.util.find_spec("tensorboard"):
        callbacks = [*callbacks, _TensorBoard(folder)]
    for callback in callbacks:
        callback.set_model(model)
        callback.on_train_begin()
    return callbacks
