"""A detector's network, run by Keras."""

from collections.abc import Callable
from itertools import product
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_pscaps.backends import BACKEND, Tensor, compile_inference, with_constant_weights
from keras_pscaps.detection.network import Network
from keras_pscaps.detection.tiles import LARGEST_TILE, cells_at_once
from keras_pscaps.inference import Runner
from keras_pscaps.layers.pixel_range import given_as_levels
from keras_pscaps.models.backbones.base import FEATURES
from keras_pscaps.models.heads.windowed import HEADS
from keras_pscaps.models.info import model_info
from keras_pscaps.models.parts import record_calls, replay
from keras_pscaps.models.windows import window_maps, windows_and_angles
from keras_pscaps.windows import BOX_NUMBERS


def best_windows(model: keras.Model) -> Callable[[Tensor], Tensor]:
    """From a batch of tiles, 0 to 255, to their maps as `peaks` reads them."""
    maps = window_maps(model)
    maps = windows_and_angles(model) if model_info(model)["turns"] else maps

    @given_as_levels()
    def windows(images: Tensor) -> Tensor:
        return _best_class(*keras.tree.flatten(maps(images, training=False)))

    return windows


def _best_class(windows: Tensor, angles: Tensor = None) -> Tensor:
    scores, count = windows[..., :-BOX_NUMBERS], windows.shape[-1] - BOX_NUMBERS
    best = ops.max(scores, -1, keepdims=True)
    # Keras's `argmax` uses an op that ONNX lacks.
    countdown = ops.convert_to_tensor(np.arange(count, 0, -1, dtype="float32"))
    labels = count - ops.max(ops.cast(scores >= best, "float32") * countdown, -1, keepdims=True)
    angles = ops.zeros_like(best) if angles is None else ops.expand_dims(angles, -1)
    return ops.concatenate([best, labels, windows[..., -BOX_NUMBERS:], angles], axis=-1)


def keras_network(model: keras.Model, live: bool) -> Network:
    maps, info = window_maps(model), model_info(model)
    side = cells_at_once(info["num_classes"])
    has_many_classes = side * info["grid"]["stride"] < LARGEST_TILE
    if has_many_classes and not (live or info["turns"]) and info["head"] in HEADS:
        return Network(_in_pieces(maps, side), info, model=model, bounds_scores=True)
    runner = Runner(model, best_windows(model), live)
    return Network(lambda tile: runner(tile[None])[0], info, model=model)


def _in_pieces(maps: keras.Model, side: int) -> Callable[[np.ndarray], np.ndarray]:
    """Runs the backbone on a whole tile, and the head on squares of so many of its features.

    Small tiles would bound the memory too, but most of each would be its margin.
    """
    layers = [call.layer for call in record_calls(maps)]
    head = layers[[layer.name for layer in layers].index(FEATURES) + 1 :]
    reach = sum(getattr(layer, "window", 1) // 2 for layer in head)

    # Each part runs the whole model, with the other part's layers handing on the features.
    @given_as_levels()
    def features_of(images: Tensor) -> Tensor:
        def call(layer: Any, *args: Tensor, **kwargs: Any) -> Tensor:
            return keras.tree.flatten(args)[0] if layer in head else layer(*args, **kwargs)

        return ops.cast(replay(maps, images, call), "float32")

    def windows_of(features: Tensor) -> Tensor:
        def call(layer: Any, *args: Tensor, **kwargs: Any) -> Tensor:
            return layer(*args, **kwargs) if layer in head else features

        return _best_class(replay(maps, features, call))

    backbone, score = _compiled(features_of, maps), _compiled(windows_of, maps)

    def windows(tile: np.ndarray) -> np.ndarray:
        features = backbone(tile)
        found = np.empty((*features.shape[:2], BOX_NUMBERS + 3), np.float32)
        for top, left in product(*(range(0, cells, side) for cells in found.shape[:2])):
            above, before = min(top, reach), min(left, reach)
            piece = features[top - above : top + side + reach, left - before : left + side + reach]
            found[top : top + side, left : left + side] = score(piece)[above:, before:][
                :side, :side
            ]
        return found

    return windows


def _compiled(function: Callable[..., Tensor], model: keras.Model) -> Callable[..., np.ndarray]:
    function = with_constant_weights(function, model) if BACKEND == "tensorflow" else function
    compiled = compile_inference(function, model)
    return lambda x: ops.convert_to_numpy(compiled(ops.convert_to_tensor(x[None], "float32")))[0]
