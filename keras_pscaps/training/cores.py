"""Training with a share of each batch on each CPU core.

TensorFlow spreads every op over the cores, and they wait for one another after each. This network's
ops take about a millisecond, so it is faster to give each core a whole pass of its own.
"""

import os
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import keras

from keras_pscaps.backends import Tensor, require_tensorflow_backend
from keras_pscaps.errors import InputError, check_count

FEATURE = "Splitting batches over cores"
THREADS_ADVICE = "Start Python with TF_NUM_INTRAOP_THREADS=1."
# oneDNN fails on no image, and takes far longer over one than over two.
_SMALLEST_SHARE = 2


def ops_have_one_thread() -> bool:
    threads = require_tensorflow_backend(
        FEATURE
    ).config.threading.get_intra_op_parallelism_threads()
    return str(threads or os.environ.get("TF_NUM_INTRAOP_THREADS")) == "1"


def split_over_cores(model: keras.Model, shares: int = 2) -> None:
    """Makes `model.fit` run `shares` parts of each batch side by side, for one summed update.

    Batch norm sees each share alone, as on that many GPUs. Inference is unchanged, and a saved
    model does not keep the setting. It is faster only where ops have one thread each.
    """
    tf = require_tensorflow_backend(FEATURE)
    check_count("shares", shares)
    if model.distribute_strategy.num_replicas_in_sync > 1:
        raise InputError(f"{FEATURE} is for one device. Build the model outside the strategy.")
    if not ops_have_one_thread():
        warnings.warn(f"{FEATURE} gains little as it is. {THREADS_ADVICE}", stacklevel=2)
    model.train_step = partial(_train_step, tf, model, int(shares))
    model.train_function = None


def _train_step(tf: Any, model: keras.Model, shares: int, batch: Any) -> dict[str, Tensor]:
    def each(function: Callable[..., Tensor], *structures: Any) -> Any:
        return keras.tree.map_structure(
            lambda *parts: None if parts[0] is None else function(*parts), *structures
        )

    batch = keras.utils.unpack_x_y_sample_weight(batch)
    count = tf.shape(keras.tree.flatten(batch)[0])[0]
    # A very short batch is filled up with repeats of its own images.
    filled = tf.maximum(count, shares * _SMALLEST_SHARE)
    loss, outputs = 0.0, []
    with tf.GradientTape() as tape:
        for share in range(shares):
            rows = tf.range(filled * share // shares, filled * (share + 1) // shares) % count
            inputs, labels, weights = each(partial(tf.gather, indices=rows), batch)
            outputs.append(model(inputs, training=True))
            mean = model.compute_loss(inputs, labels, outputs[-1], weights, training=True)
            loss += mean * tf.cast(tf.size(rows) / filled, mean.dtype)
        scaled = model.optimizer.scale_loss(loss)
    model.optimizer.apply(tape.gradient(scaled, model.trainable_weights), model.trainable_weights)
    (mean_loss,) = (metric for metric in model.metrics if metric.name == "loss")
    mean_loss.update_state(loss, sample_weight=count)
    joined = each(lambda *parts: tf.concat(parts, axis=0)[:count], *outputs)
    return model.compute_metrics(batch[0], batch[1], joined, sample_weight=batch[2])
