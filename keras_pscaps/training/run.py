"""`train`: a whole run, from a configuration to a run folder."""

import math
import sys
import time
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from keras_pscaps.backends import BACKEND, device_line, has_gpu, let_idle_threads_sleep
from keras_pscaps.data.pipeline import BatchSource
from keras_pscaps.data.provenance import Manifest, for_run, without_trained
from keras_pscaps.errors import InputError, TrainingError
from keras_pscaps.files import PathLike, write_json
from keras_pscaps.machine import usable_cores
from keras_pscaps.models.compiling import build_metrics, fit_to_machine
from keras_pscaps.models.info import model_info
from keras_pscaps.models.loading import open_keras_file, save_model
from keras_pscaps.training import setup
from keras_pscaps.training.classifier.shortcuts import Shortcuts
from keras_pscaps.training.classifier.task import ClassificationTask
from keras_pscaps.training.config import TrainConfig
from keras_pscaps.training.detector.choosing import detection_task
from keras_pscaps.training.engines import CoresEngine, FitEngine, MirroredEngine
from keras_pscaps.training.monitoring import Progress, started
from keras_pscaps.training.multi_worker import MultiWorkerEngine
from keras_pscaps.training.run_folder import History, RunFolder, locked, unless_held_open
from keras_pscaps.training.task import Task

_ENGINES = {
    "single": FitEngine,
    "cores": CoresEngine,
    "mirrored": MirroredEngine,
    "multi-worker": MultiWorkerEngine,
}
# On so few, a spinning thread takes the core that would be making the next scenes.
_FEW_CORES = 4


def train(
    config: TrainConfig | None,
    run_dir: PathLike,
    *,
    resume: bool = False,
    overwrite: bool = False,
    verbose: bool = True,
) -> dict[str, Any]:
    """Trains, writes the run folder, and returns the last epoch's metrics on held-out images.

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
    if config.task == "detect" and config.strategy == "single" and usable_cores() <= _FEW_CORES:
        let_idle_threads_sleep()
    engine = _ENGINES[config.strategy]()
    with locked(folder.path) if engine.is_chief else nullcontext():
        if engine.is_chief and not resume:
            folder.check_free(overwrite, config.data, config.backbone, config.backgrounds)
        return _Run(config, folder, engine, resume, verbose and engine.is_chief).complete()


class _Run:
    def __init__(
        self, config: TrainConfig, folder: RunFolder, engine: FitEngine, resume: bool, verbose: bool
    ) -> None:
        self.config, self.folder, self.engine = config, folder, engine
        self.resume, self.verbose = resume, verbose
        self.epochs = config.epochs or 0
        self.shortcuts: Shortcuts | None = None
        self.history: History = folder.read_history() if resume else []
        source = RunFolder.of_model(config.from_model) if config.from_model else None
        self.replaces_source = bool(source and source.path.resolve() == folder.path.resolve())
        # Until its first epoch, a run that replaces its own source holds that model.
        has_trained = (folder.history if self.replaces_source else folder.model).exists()
        if resume and not self.history and has_trained and not folder.metrics.exists():
            raise InputError(
                f"{folder.checkpoint} is missing, so this run cannot go on. Restore it, or start a "
                f"new run from {folder.model} with --from."
            )

    def complete(self) -> dict[str, Any]:
        folder = self.folder
        if self.resume and folder.metrics.exists() and folder.model.exists():
            metrics = folder.read_metrics()
            open_keras_file(folder.model, compile=False)
            self._say(f"{folder.path} is already finished.")
            if self.engine.is_chief and self.history:
                with unless_held_open():
                    folder.write_history(self.history)
            return metrics if self.engine.is_chief else {}
        task, model = self._prepare()
        self._say(device_line())
        with self.engine.scope():
            build_metrics(model)
        fit_to_machine(model, self.config.xla, self.engine.one_device)
        batches, copy = task.batches(model), task.plain_copy(model)
        if self.engine.one_device and not has_gpu():
            self.shortcuts = task.shortcuts(model)
        callbacks = started(task.callbacks(copy), copy, folder) if self.engine.is_chief else []
        first_epoch = len(self.history)
        for epoch in range(first_epoch, self.epochs):
            logs = self._train_epoch(model, batches, epoch, forecast=epoch == first_epoch)
            copy.set_weights(model.get_weights())
            for callback in callbacks:
                with unless_held_open():
                    callback.on_epoch_end(epoch, logs)
            task.after_epoch(epoch, copy)
            self.history.append({"epoch": epoch + 1, **logs})
            if self.engine.is_chief:
                self._save_epoch(model, copy)
            figures = "  ".join(f"{name} {value:.4g}" for name, value in logs.items())
            self._say(f"Epoch {epoch + 1}/{self.epochs}  {figures}")
        self.engine.agree_on("the number of epochs", len(self.history))
        return self._finish(task, copy) if self.engine.is_chief else {}

    def _prepare(self) -> tuple[Task, keras.Model]:
        """Everything that can be refused is tried before an old run is cleared away."""
        config, engine, folder = self.config, self.engine, self.folder
        engine.agree_on("the epoch to start from", len(self.history))
        if self.history:
            with engine.scope():
                known = open_keras_file(folder.checkpoint, compile=True)
        else:
            known = setup.source_model(config)
        task: Task = (
            detection_task(config, folder, known, self._say, is_resumed=bool(self.history))
            if config.task == "detect"
            else ClassificationTask(config, folder, known, self._say)
        )
        fingerprint, manifest = task.fingerprint(), self._manifest(task)
        if self.history:
            self._check_same_data(fingerprint, manifest)
        engine.agree_on("the data", int(fingerprint[:15], 16))
        if task.data.splits:  # a teaching may bring no labelled photo
            self._say(f"{task.data}" + (f"\n{task.data.account}" if task.data.account else ""))
        if self.history:
            self._say(f"Resuming after epoch {len(self.history)}.")
            task.complete_data(known)
            return task, known
        model = self._first_model(task)
        if engine.is_chief:
            if self.replaces_source and not self.resume:
                save_model(known, folder.model)
                task.config = replace(task.config, from_model=str(folder.path.absolute()))
            if not self.resume:
                folder.clear(keep_model=self.replaces_source)
            folder.write_config(task.config, fingerprint, BACKEND)
            folder.write_manifest(manifest)
        return task, self._first_model(task) if task.complete_data(model) else model

    def _first_model(self, task: Task) -> keras.Model:
        keras.utils.set_random_seed(self.config.seed)
        with self.engine.scope():
            model = task.first_model()
            model.optimizer.build(model.trainable_variables)
        return model

    def _manifest(self, task: Task) -> Manifest:
        """Also keeps copies, and what a fine-tuned model has seen, out of the scored splits."""
        if self.history or (self.resume and self.replaces_source):
            recorded = self.folder.read_manifest()
            inherited = recorded.inherited if recorded else ()
        else:
            source = RunFolder.of_model(self.config.from_model or "")
            recorded = source.read_manifest() if source and self.config.from_model else None
            inherited = recorded.trained_on if recorded else ()
        if recorded or not self.history:
            task.data = for_run(task.data, recorded if self.history else None)
        manifest = Manifest.of(task.data)
        if inherited and not (recorded and recorded.has_same_images(manifest)):
            task.data = without_trained(task.data, inherited, home="train")
            manifest = Manifest.of(task.data)
        return replace(manifest, inherited=inherited)

    def _check_same_data(self, fingerprint: str, manifest: Manifest) -> None:
        recorded = self.folder.read_manifest()
        same_images = recorded is None or recorded.has_same_images(manifest)
        if not same_images or fingerprint != self.folder.read_header()["data_fingerprint"]:
            changes = "" if same_images or not recorded else f" {recorded.changes_in(manifest)}"
            raise InputError(
                f"The data at {self.config.data} is not what this run started with. Restore it, "
                f"or start a new run from these weights with --from {self.folder.path}.{changes}"
            )

    def _save_epoch(self, model: keras.Model, copy: keras.Model) -> None:
        leads = self.shortcuts.leads.tobytes() if self.shortcuts else b""
        with unless_held_open():
            self.folder.write_checkpoint(model, self.history, leads)
        with unless_held_open():
            self.folder.write_history(self.history)
        with unless_held_open():
            save_model(copy, self.folder.model)

    def _train_epoch(
        self, model: keras.Model, batches: BatchSource, epoch: int, forecast: bool
    ) -> dict[str, float]:
        shortcuts = self.shortcuts
        batches = shortcuts.shortened(epoch) if shortcuts else batches
        to_come = len(batches) * (self.epochs - epoch) * (forecast and self.config.task == "detect")
        progress = Progress(f"Epoch {epoch + 1}/{self.epochs}", len(batches), self.verbose, to_come)
        watcher = keras.callbacks.CallbackList([progress, shortcuts]) if shortcuts else progress
        start = time.perf_counter()
        with closing(progress.bar):
            logs = self.engine.run_epoch(model, batches, epoch, watcher)
        seconds = time.perf_counter() - start
        if not all(np.isfinite(x).all() for x in (logs["loss"], *model.get_weights())):
            kept = (
                f"Epoch {epoch} is kept in {self.folder.path}." if epoch else "Nothing was saved."
            )
            raise TrainingError(
                f"The loss or the weights stopped being finite in epoch {epoch + 1}. {kept} Start "
                "a new run with a lower --learning-rate, or with --precision float32."
            )
        logs |= shortcuts.figures() if shortcuts else {}
        optimizer = getattr(model.optimizer, "inner_optimizer", model.optimizer)
        return {**logs, "learning_rate": float(optimizer.learning_rate), "seconds": seconds}

    def _finish(self, task: Task, model: keras.Model) -> dict[str, Any]:
        metrics = task.score(model) | {
            "threshold": model_info(model)["threshold"],
            "epochs": len(self.history),
            "parameters": sum(math.prod(weight.shape) for weight in model.trainable_weights),
            "training_seconds": sum(row["seconds"] for row in self.history),
            "images": {name: len(split) for name, split in task.data.splits.items()},
        }
        with unless_held_open():
            self.folder.write_history(self.history)
        with unless_held_open():
            task.write_report(model, metrics)
        # The run counts as finished only once its last model is in place.
        with unless_held_open():
            save_model(model, self.folder.model)
            write_json(self.folder.metrics, metrics)
        return metrics

    def _say(self, message: str) -> None:
        if self.verbose:
            print(message, file=sys.stderr, flush=True)
