"""What the detector needs of a network, whichever runtime computes it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from keras_pscaps.models.info import ModelInfo


@dataclass(frozen=True)
class Network:
    """A trained detector's network.

    Attributes:
        windows: From a tile's pixels (H, W, C) to its map, as `peaks` reads it.
        info: The model's whole description.
        options: The options of the search that were given when it was exported.
        model: The Keras model, or None for an export.
        bounds_scores: It scores a tile piece by piece, so many classes need no smaller tile.
    """

    windows: Callable[[np.ndarray], np.ndarray]
    info: "ModelInfo"
    options: dict[str, Any] = field(default_factory=dict)
    model: Any = None
    bounds_scores: bool = False
