"""LiteRT cannot convert `x[..., None]` where sizes are unknown, though it can `expand_dims`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf

from keras_pscaps.backends import Tensor


@contextmanager
def new_axes_apart() -> Iterator[None]:
    """Whatever is traced inside slices first, and then adds its new axes."""
    plain = tf.Tensor.__getitem__

    def sliced(tensor: Tensor, key: Any) -> Tensor:
        parts = key if isinstance(key, tuple) else (key,)
        cuts = tuple(part for part in parts if part is not None)
        if len(cuts) == len(parts) or tensor.shape.rank is None:
            return plain(tensor, key)
        result, axis = plain(tensor, cuts) if cuts else tensor, 0
        for part in parts:
            if part is None:
                result = tf.expand_dims(result, axis)
            if part is Ellipsis:
                axis += tensor.shape.rank - len(cuts) + 1
            elif part is None or isinstance(part, slice):
                axis += 1
        return result

    tf.Tensor.__getitem__ = sliced
    try:
        yield
    finally:
        tf.Tensor.__getitem__ = plain
