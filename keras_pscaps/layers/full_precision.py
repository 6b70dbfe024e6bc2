from typing import Any

import keras

from keras_pscaps.backends import Tensor
from keras_pscaps.errors import InputError

# `predict` and `fit` keep the graphs that they traced, so a change would reach only some calls.
_FIXED = frozenset({
    "algorithm", "routing", "iterations", "similarity", "num_capsules", "capsule_dim", "gain",
    "squash", "return_couplings", "variance_floor", "cost_scale", "beta_a_gain", "added_variance",
})  # fmt: skip


class FullPrecisionLayer(keras.layers.Layer):
    """A layer that computes in at least float32 whatever the dtype policy."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and name in vars(self):
            raise InputError(
                f"The `{name}` of {self.name!r} cannot be changed. Make a new layer, or use "
                "`with_routing(model, ...)` for the same weights under another routing."
            )
        super().__setattr__(name, value)

    @property
    def compute_dtype(self) -> str:
        return "float64" if self.variable_dtype == "float64" else "float32"

    def widen(self, tensor: Tensor) -> Tensor:
        return keras.ops.cast(tensor, self.compute_dtype)
