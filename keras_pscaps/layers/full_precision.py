from typing import Any

import keras

from keras_pscaps.backends import Tensor


class FullPrecisionLayer(keras.layers.Layer):
    """A layer that computes in at least float32 whatever the dtype policy."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})

    @property
    def compute_dtype(self) -> str:
        return "float64" if self.variable_dtype == "float64" else "float32"

    def widen(self, tensor: Tensor) -> Tensor:
        return keras.ops.cast(tensor, self.compute_dtype)
