"""The heads by name. A head turns a backbone's features into scores."""

from keras_pscaps.errors import InputError
from keras_pscaps.models.heads import pooled, published, windowed
from keras_pscaps.models.heads.base import SCORES, Head, NetworkSpec

HEADS = pooled.HEADS | published.HEADS | windowed.HEADS
CAPSULE_HEADS = tuple(name for name, head in HEADS.items() if head.has_vector_capsules)
_OURS = frozenset(HEADS)


def register_head(name: str, head: Head) -> None:
    """Makes a head known to `build_model`, `train` and `compare` in this process."""
    if name in _OURS or not name.isidentifier():
        raise InputError(f"Give the head a new name of letters, digits and _. Received: {name!r}")
    HEADS[name] = head


__all__ = ["CAPSULE_HEADS", "HEADS", "SCORES", "Head", "NetworkSpec", "register_head"]
