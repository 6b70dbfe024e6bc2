"""Choosing a model's floating-point precision, and changing it afterwards."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import keras

from keras_pscaps.errors import check_choice

PRECISIONS = ("float32", "mixed_float16", "mixed_bfloat16")


@contextmanager
def precision_scope(precision: str | None) -> Iterator[None]:
    """Layers made inside take `precision`. None keeps Keras's global policy."""
    previous = keras.config.dtype_policy()
    if precision is not None:
        check_choice("precision", precision, PRECISIONS)
        keras.config.set_dtype_policy(precision)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous)


def float32_layer(layer: keras.Layer, **changes: Any) -> keras.Layer:
    if not isinstance(layer, keras.Layer) or isinstance(layer, keras.layers.Lambda):
        return layer  # a bare op or a function, which has no weights and may have no config
    return type(layer).from_config({**layer.get_config(), "dtype": "float32", **changes})


def untrained_copy(
    model: keras.Model, copy_layer: Callable[[keras.Layer], keras.Layer] = float32_layer
) -> keras.Model:
    """The same network in float32, uncompiled and with newly drawn weights."""
    with precision_scope("float32"):
        # Cloning a compiled model would bring an optimiser along, and triple the saved file.
        bare = keras.Model(model.inputs[0], model.outputs[0], name=model.name)
        return keras.models.clone_model(bare, clone_function=copy_layer, recursive=True)


def float32_copy(model: keras.Model) -> keras.Model:
    """An uncompiled copy with its own weights, which computes in float32 on any machine."""
    copy = untrained_copy(model)
    copy.set_weights(model.get_weights())
    return copy
