"""Keras masks, which are true where a position holds data and false where it is padding."""

from keras import ops

from keras_pscaps.backends import Tensor
from keras_pscaps.errors import InputError


def silenced(values: Tensor, mask: Tensor | None) -> Tensor:
    """Zero wherever the mask, which covers the first axes, is false. A zero casts no vote."""
    if mask is None:
        return values
    sizes = zip(mask.shape[1:], values.shape[1:], strict=False)
    if len(mask.shape) > len(values.shape) or any(a and b and a != b for a, b in sizes):
        raise InputError(
            f"A mask of shape {tuple(mask.shape)} does not fit values of shape "
            f"{tuple(values.shape)}. Give one entry for each position, and use padding='same' "
            "in the convolutions before this layer."
        )
    mask = ops.cast(mask, "bool")
    while len(mask.shape) < len(values.shape):
        mask = ops.expand_dims(mask, -1)
    return ops.where(mask, values, ops.zeros_like(values))
