"""`train`: a whole run, from a configuration to a run folder."""

import math
import sys
import time
from contextlib import closing, nullcontext
from typing import Any

import keras
import numpy as np

from keras_pscaps.backends import BACKEND
from keras_pscaps.data.image_data import ImageData
from keras_pscaps.data.pipeline import Batches
from keras_pscaps.errors import InputError, TrainingError
from keras_pscaps.evaluation.classification import (
    calibrate_threshold,
    scenes_for,
    single_accuracy,
    top2_accuracies,
)
from keras_pscaps.files import PathLike, read_json, write_json
from keras_pscaps.inference import Runner
from keras_pscaps.models.info import model_info, set_threshold
from keras_pscaps.models.loading import save_model
from keras_pscaps.models.precision import float32_copy
from keras_pscaps.recipes import Recipe
from keras_pscaps.reporting.report import write_run_report
from keras_pscaps.training import setup
from keras_pscaps.training.config import TrainConfig
from keras_pscaps.training.engines import CoresEngine, FitEngine, MirroredEngine
from keras_pscaps.training.monitoring import Progress, can_pair, epoch_callbacks
from keras_pscaps.training.multi_worker import MultiWorkerEngine
from keras_pscaps.training.run_folder import History, RunFolder, locked

_ENGINES = {
    "single": FitEngine,
    "cores": CoresEngine,
    "mirrored": MirroredEngine,
    "multi-worker": MultiWorkerEngine,
}
_FEWEST_IMAGES_TO_CALIBRATE = 50


def train(
    config: TrainConfig | None,
    run_dir: PathLike,
    *,
    resume: bool = False,
    overwrite: bool = False,
    verbose: bool = True,
) -> dict[str, Any]:
    """Trains, writes the run folder, and returns the last epoch's metrics on the test split.

    Args:
        config: What to train. None, with `resume`, takes the folder's own.
        run_dir: The run folder.
        resume: Go on from the folder's last whole epoch, or start if it holds no run.
        overwrite: Replace a run in the folder. Other files in it stay.
        verbose: Show progress on standard error.

    Returns:
        What `metrics.json` holds. A worker that is not the chief returns an empty dictionary.
    """
    folder = RunFolder(run_dir)
    if resume and overwrite:
        raise InputError("--resume keeps a run and --overwrite replaces it. Choose one.")
    resume = resume and (config is None or folder.config.exists())
    if resume:
        stored = folder.read_config()
        config = config.continuing(stored) if config else stored
    elif config is None:
        raise InputError("A new run needs a configuration. Give one, or pass resume=True.")
    config = config.resolved()
    engine = _ENGINES[config.strategy]()
    with locked(folder.path) if engine.is_chief else nullcontext():
        if engine.is_chief and not (resume or overwrite) and (found := folder.existing_files()):
            raise InputError(
                f"{folder.path} already holds {found[0].name}. Continue that run with --resume, "
                "replace it with --overwrite, or choose another --out."
            )
        return _Run(config, folder, engine, resume, verbose and engine.is_chief).complete()


class _Run:
    def __init__(
        self, config: TrainConfig, folder: RunFolder, engine: FitEngine, resume: bool, verbose: bool
    ) -> None:
        self.config, self.folder, self.engine = config, folder, engine
        self.resume, self.verbose = resume, verbose
        self.epochs = config.epochs or 0
        self.history: History = folder.read_history() if resume else []

    def complete(self) -> dict[str, Any]:
        if self.resume and self.folder.metrics.exists():
            self._say(f"{self.folder.path} is already finished.")
            return read_json(self.folder.metrics) if self.engine.is_chief else {}
        data, model = self._prepare()
        batches = data.numpy_batches(
            "train",
            self.config.batch_size,
            recipe=Recipe(**model_info(model)["recipe"]),
            seed=self.config.seed,
            flip=self.config.flip,
        )
        # Scores, pictures and model.keras come from a plain float32 copy on one device.
        copy = float32_copy(model)
        callbacks = epoch_callbacks(copy, data, self.folder) if self.engine.is_chief else []
        for epoch in range(len(self.history), self.epochs):
            logs = self._train_epoch(model, batches, epoch)
            copy.set_weights(model.get_weights())
            for callback in callbacks:
                callback.on_epoch_end(epoch, logs)
            self.history.append({"epoch": epoch + 1, **logs})
            if self.engine.is_chief:
                self.folder.write_checkpoint(model, self.history)
                self.folder.write_history(self.history)
                save_model(copy, self.folder.model)
            figures = "  ".join(f"{name} {value:.4g}" for name, value in logs.items())
            self._say(f"Epoch {epoch + 1}/{self.epochs}  {figures}")
        self.engine.agree_on("the number of epochs", len(self.history))
        return self._finish(copy, data) if self.engine.is_chief else {}

    def _prepare(self) -> tuple[ImageData, keras.Model]:
        """Everything that can be refused is tried before an old run is cleared away."""
        config, engine, folder = self.config, self.engine, self.folder
        engine.agree_on("the epoch to start from", len(self.history))
        if self.history:
            with engine.scope():
                known = keras.models.load_model(folder.checkpoint)
        else:
            known = setup.source_model(config)
        data = setup.load_data(config, known and model_info(known)["input_shape"])
        fingerprint = setup.fingerprint(data)
        if self.history and fingerprint != folder.read_header()["data_fingerprint"]:
            raise InputError(
                f"The data at {config.data} is not what this run started with. Restore it, or "
                f"start a new run from these weights with --from {folder.path}."
            )
        engine.agree_on("the data", int(fingerprint[:15], 16))
        self._say(f"{data}")
        if self.history:
            self._say(f"Resuming after epoch {len(self.history)}.")
            return data, known
        keras.utils.set_random_seed(config.seed)
        steps = math.ceil(len(data.split("train")) / config.batch_size)
        with engine.scope():
            model = setup.first_model(config, data, steps * self.epochs, known)
            model.optimizer.build(model.trainable_variables)
        if engine.is_chief:
            if not self.resume:
                folder.clear()
            folder.write_config(config, fingerprint, BACKEND)
        return data, model

    def _train_epoch(self, model: keras.Model, batches: Batches, epoch: int) -> dict[str, float]:
        progress = Progress(f"Epoch {epoch + 1}/{self.epochs}", len(batches), self.verbose)
        start = time.perf_counter()
        with closing(progress.bar):
            logs = self.engine.run_epoch(model, batches, epoch, progress)
        seconds = time.perf_counter() - start
        if not all(np.isfinite(x).all() for x in (logs["loss"], *model.get_weights())):
            kept = (
                f"Epoch {epoch} is kept in {self.folder.path}." if epoch else "Nothing was saved."
            )
            raise TrainingError(
                f"The loss or the weights stopped being finite in epoch {epoch + 1}. {kept} Start "
                "a new run with a lower --learning-rate, or with --precision float32."
            )
        optimizer = getattr(model.optimizer, "inner_optimizer", model.optimizer)
        return {**logs, "learning_rate": float(optimizer.learning_rate), "seconds": seconds}

    def _finish(self, model: keras.Model, data: ImageData) -> dict[str, Any]:
        self._say("Scoring on the test split.")
        if len(data.splits.get("validation", ())) >= _FEWEST_IMAGES_TO_CALIBRATE:
            set_threshold(model, calibrate_threshold(model, data))
        save_model(model, self.folder.model)
        self.folder.write_history(self.history)
        test, scorer = data.split("test"), Runner(model)
        scores = scorer(test.images)
        metrics: dict[str, Any] = {
            "sa": single_accuracy(scores, test.labels),
            "ta": None,
            "tca": None,
        }
        scored_pairs = None
        if can_pair(model, test):
            pairs = scenes_for(model, test)
            scored_pairs = pairs, scorer(pairs.images)
            metrics |= top2_accuracies(scored_pairs[1], pairs.labels)
        metrics |= {
            "threshold": model_info(model)["threshold"],
            "epochs": len(self.history),
            "parameters": sum(math.prod(weight.shape) for weight in model.trainable_weights),
            "training_seconds": sum(row["seconds"] for row in self.history),
            "images": {name: len(split) for name, split in data.splits.items()},
        }
        write_run_report(self.folder, model, metrics, (test, scores), scored_pairs)
        write_json(self.folder.metrics, metrics)
        return metrics

    def _say(self, message: str) -> None:
        if self.verbose:
            print(message, file=sys.stderr, flush=True)
