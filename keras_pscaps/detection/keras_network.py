"""A detector's network, run by Keras."""

from collections.abc import Callable

import keras
import numpy as np
from keras import ops

from keras_pscaps.backends import Tensor
from keras_pscaps.detection.network import Network
from keras_pscaps.inference import Runner
from keras_pscaps.models.info import model_info
from keras_pscaps.models.windows import window_maps, windows_and_angles
from keras_pscaps.windows import BOX_NUMBERS


def best_windows(model: keras.Model) -> Callable[[Tensor], Tensor]:
    """From a batch of images to their maps, as `peaks` reads them."""
    maps = window_maps(model)
    if not model_info(model)["turns"]:
        return lambda images: _best_class(maps(images, training=False))
    maps = windows_and_angles(model)
    return lambda images: _best_class(*maps(images, training=False))


def _best_class(windows: Tensor, angles: Tensor = None) -> Tensor:
    scores, count = windows[..., :-BOX_NUMBERS], windows.shape[-1] - BOX_NUMBERS
    best = ops.max(scores, -1, keepdims=True)
    # Keras's `argmax` uses an op that ONNX lacks.
    countdown = ops.cast(scores >= best, "float32") * np.arange(count, 0, -1, dtype="float32")
    labels = count - ops.max(countdown, -1, keepdims=True)
    angles = ops.zeros_like(best) if angles is None else ops.expand_dims(angles, -1)
    return ops.concatenate([best, labels, windows[..., -BOX_NUMBERS:], angles], axis=-1)


def keras_network(model: keras.Model, live: bool) -> Network:
    runner = Runner(model, best_windows(model), live)
    return Network(lambda tile: runner(tile[None])[0], model_info(model), model=model)
