"""One epoch of training, on one device or on several, through Keras's own `fit`."""

import contextlib
import math
import warnings
from functools import cache
from typing import Any

import keras
import numpy as np

from keras_pscaps.backends import BACKEND, has_gpu, require_tensorflow_backend
from keras_pscaps.data.pipeline import BatchSource
from keras_pscaps.errors import InputError
from keras_pscaps.machine import usable_cores
from keras_pscaps.training import cores

# Batch norm's statistics grow noisy on fewer images.
_IMAGES_PER_CORE = 16


class FitEngine:
    is_chief = True
    one_device = True

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        """The context in which to make the model."""
        return contextlib.nullcontext()

    def agree_on(self, what: str, value: int) -> None:
        """Checks that every process has the same value."""

    def run_epoch(
        self,
        model: keras.Model,
        batches: BatchSource,
        epoch: int,
        progress: keras.callbacks.Callback,
    ) -> dict[str, float]:
        """Returns the mean `loss` and metrics. It ends early if `progress` stops training."""
        on_tensorflow = BACKEND == "tensorflow"
        if batches.examples % batches.batch_size == 1:
            # oneDNN takes far longer over one image than over two.
            batches = batches.filled_to(2)
        with warnings.catch_warnings():
            # Said of a generator whose length is no multiple of steps_per_execution.
            warnings.filterwarnings("ignore", "Your input ran out of data")
            history = model.fit(
                batches.dataset(epoch) if on_tensorflow else batches.epoch(epoch),
                steps_per_epoch=None if on_tensorflow else len(batches),
                shuffle=False,
                verbose=0,
                callbacks=[progress],
            ).history
        means = {name: float(last) for name, (last,) in history.items() if not np.ndim(last)}
        return {"loss": math.nan} | means


class CoresEngine(FitEngine):
    """A share of each batch for each CPU core. It leaves the process with one thread an op."""

    def __init__(self) -> None:
        tf = require_tensorflow_backend("--strategy cores")
        if has_gpu():
            raise InputError("--strategy cores is for a machine without a GPU. Leave it out.")
        if not cores.ops_have_one_thread():
            try:
                tf.config.threading.set_intra_op_parallelism_threads(1)
            except RuntimeError as error:
                raise InputError(
                    "The cores strategy needs one thread an op, and TensorFlow has already "
                    f"started with more. {cores.THREADS_ADVICE}"
                ) from error
        self.is_split = False

    def run_epoch(
        self,
        model: keras.Model,
        batches: BatchSource,
        epoch: int,
        progress: keras.callbacks.Callback,
    ) -> dict[str, float]:
        if not self.is_split:
            cores.split_over_cores(model, count_shares(batches.batch_size))
            self.is_split = True
        return super().run_epoch(model, batches, epoch, progress)


def count_shares(batch_size: int) -> int:
    return max(1, min(usable_cores(), batch_size // _IMAGES_PER_CORE))


@cache
def _mirrored_strategy(tf: Any, devices: tuple[str, ...]) -> Any:
    """One for the process: a second would reuse the first's collective keys, for other shapes."""
    return tf.distribute.MirroredStrategy(list(devices))


class MirroredEngine(FitEngine):
    """Every GPU of this machine, or, without one, every CPU device."""

    one_device = False

    def __init__(self) -> None:
        tf = require_tensorflow_backend("--strategy mirrored")
        devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
        self.strategy = _mirrored_strategy(tf, tuple(device.name for device in devices))

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        return self.strategy.scope()

    def run_epoch(
        self,
        model: keras.Model,
        batches: BatchSource,
        epoch: int,
        progress: keras.callbacks.Callback,
    ) -> dict[str, float]:
        devices = self.strategy.num_replicas_in_sync
        if batches.batch_size % devices:
            raise InputError(f"--batch-size must be a multiple of the {devices} devices.")
        # oneDNN's convolution fails on a device that a short last batch leaves empty.
        return super().run_epoch(model, batches.filled_to(devices), epoch, progress)
