"""One epoch of training across machines.

Keras's `fit` fails under `MultiWorkerMirroredStrategy`: it builds the model from a batch that is
already distributed. So this runs the same step through `strategy.run`, with the same callback.
"""

import contextlib
import json
import math
import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import keras
import numpy as np

from keras_pscaps.backends import Tensor, require_tensorflow_backend
from keras_pscaps.data.pipeline import Batch, BatchSource
from keras_pscaps.errors import InputError, TrainingError
from keras_pscaps.training.engines import FitEngine


class MultiWorkerEngine(FitEngine):
    one_device = False

    def __init__(self) -> None:
        self.tf = require_tensorflow_backend("--strategy multi-worker")
        _check_tf_config()
        self.strategy = self.tf.distribute.MultiWorkerMirroredStrategy()
        self.is_chief = self.strategy.extended.should_checkpoint
        self._step: Any = None

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        with self._explaining_failure(), self.strategy.scope():
            yield

    @contextlib.contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        errors = self.tf.errors
        try:
            yield
        except (
            errors.UnavailableError,
            errors.AbortedError,
            errors.CancelledError,
            errors.DeadlineExceededError,
        ) as error:
            raise TrainingError(
                "Another worker stopped or cannot be reached. The last whole epoch is saved: start "
                "every worker again with --resume."
            ) from error

    def agree_on(self, what: str, value: int) -> None:
        tf = self.tf
        with self._explaining_failure():
            mine = self.strategy.run(lambda: tf.constant([value], tf.int64))
            values = self.strategy.gather(mine, axis=0).numpy()
        if len(set(values)) > 1:
            raise InputError(
                f"The workers disagree on {what}. Give each the same command, the same data, and "
                "a run folder on storage that all of them can read."
            )

    def run_epoch(
        self,
        model: keras.Model,
        batches: BatchSource,
        epoch: int,
        progress: keras.callbacks.Callback,
    ) -> dict[str, float]:
        progress.set_model(model)
        model.stop_training = False
        names = ("loss", "accuracy") if len(model.outputs[0].shape) == 2 else ("loss",)
        totals, seen, logs = np.zeros(len(names)), 0, dict.fromkeys(names, math.nan)
        for step in range(len(batches)):
            size = min(batches.batch_size, batches.examples - seen)
            totals += size * self._train_step(model, partial(batches.batch, epoch, step), size)
            seen += size
            logs = dict(zip(logs, (totals / seen).tolist(), strict=True))
            progress.on_train_batch_end(step, logs)
            if model.stop_training:
                break
        self._average_statistics(model)
        return logs

    def _average_statistics(self, model: keras.Model) -> None:
        """Each replica has tracked the batch-norm statistics of its own share alone."""
        tf = self.tf
        moving = [v for v in model.non_trainable_weights if v.name.startswith("moving_")]
        if not moving:
            return
        with self._explaining_failure():
            local = self.strategy.run(lambda: tf.concat([v.value for v in moving], axis=0))
            mean = self.strategy.reduce("MEAN", local, axis=None)
        for variable, part in zip(
            moving, tf.split(mean, [v.shape[0] for v in moving]), strict=True
        ):
            variable.assign(part)

    def _train_step(
        self, model: keras.Model, share: Callable[[int, int], Batch], size: int
    ) -> np.ndarray:
        """One update on a global batch of `size` images. Returns its mean loss and accuracy."""
        if self._step is None:
            self._step = self._compile_step(model)
        inputs = self.strategy.experimental_distribute_values_from_function(
            lambda replica: self._weighted(
                share(replica.replica_id_in_sync_group, replica.num_replicas_in_sync), size
            )
        )
        with self._explaining_failure():
            return self._step(inputs).numpy()

    def _weighted(self, share: Batch, size: int) -> tuple[Tensor, ...]:
        images, labels = share
        part = len(labels) / size
        if not len(labels):
            # Every replica must join the step. This stand-in has no weight in the gradient.
            images, labels = (
                np.zeros((1, *images.shape[1:]), images.dtype),
                np.zeros((1, *labels.shape[1:]), labels.dtype),
            )
        return tuple(map(self.tf.constant, (images, labels, np.float32(part))))

    def _compile_step(self, model: keras.Model) -> Any:
        tf, replicas = self.tf, self.strategy.num_replicas_in_sync

        @tf.function(jit_compile=model.jit_compile, reduce_retracing=True, autograph=False)
        def gradients_and_totals(images: Tensor, labels: Tensor, part: Tensor) -> Any:
            with tf.GradientTape() as tape:
                scores = model(images, training=True)
                # Keras divides by the number of replicas; their shares may be unequal.
                loss = model.compute_loss(images, labels, scores) * replicas * part
                scaled = model.optimizer.scale_loss(loss)
            totals = [loss]
            if scores.shape.rank == 2:
                right = tf.cast(tf.argmax(scores, -1) == labels, tf.float32)
                totals.append(tf.reduce_mean(right) * part)
            return tape.gradient(scaled, model.trainable_weights), tf.stack(totals)

        def replica_step(inputs: tuple[Tensor, ...]) -> Tensor:
            gradients, totals = gradients_and_totals(*inputs)
            model.optimizer.apply(gradients, model.trainable_weights)
            return totals

        @tf.function(reduce_retracing=True, autograph=False)
        def step(inputs: Any) -> Tensor:
            return self.strategy.reduce("SUM", self.strategy.run(replica_step, (inputs,)), None)

        return step


def _check_tf_config() -> None:
    try:
        config = json.loads(os.environ["TF_CONFIG"])
        config["cluster"][config["task"]["type"]][int(config["task"]["index"])]
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            "--strategy multi-worker needs TF_CONFIG to name the cluster and this task, as in "
            '{"cluster": {"worker": ["host1:2222", "host2:2222"]}, "task": {"type": "worker", '
            f'"index": 0}}}}. Received: {os.environ.get("TF_CONFIG")!r}'
        ) from error
