import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from keras_pscaps.backends import Shape, Tensor, serializable
from keras_pscaps.layers.full_precision import FullPrecisionLayer
from keras_pscaps.layers.pixel_range import as_levels, updated_range

_LEAST_REAL_DEVIATION = 0.02
_MOST_REAL_DEVIATION = 0.5


@serializable
class PixelNormalization(FullPrecisionLayer):
    """Standardises pixels of any usual range, and carries the model's description in its config.

    Trained on pixels that go below zero, it learns where their black and white lie.

    Args:
        mean: Per channel, for pixels scaled to 0..1.
        std: Likewise.
        info: What `model_info` returns. Any JSON data.
    """

    def __init__(
        self,
        mean: Sequence[float],
        std: Sequence[float],
        info: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.mean = tuple(map(float, mean))
        self.std = tuple(map(float, std))
        self.info = info or {}
        # Only its owner knows what range a user's own network takes.
        self.reads_range = self.info.get("head") != "custom" or "pixel_range" in self.info

    @property
    def statistics(self) -> list[list[float]]:
        return [list(self.mean), list(self.std)]

    # Held as text: Keras would wrap and track a nested dictionary as if it held weights.
    @property
    def info(self) -> dict[str, Any]:
        return json.loads(self._info_json)

    @info.setter
    def info(self, info: dict[str, Any]) -> None:
        self._info_json = json.dumps(dict(info))

    def build(self, input_shape: Shape) -> None:
        if self.reads_range:
            self.seen_range = self.add_weight(
                name="seen_range",
                shape=(3, len(self.mean)),
                initializer="zeros",
                trainable=False,
                autocast=False,
            )

    def load_own_variables(self, store: Any) -> None:
        if len(store.keys()):  # older files have no range
            super().load_own_variables(store)

    def levels(self, images: Tensor, learn: bool = False) -> Tensor:
        """The images from 0 to 255, as this model reads them."""
        images = self.widen(images)
        if not self.reads_range:
            return images
        seen = self.widen(self.seen_range)
        if learn:
            seen = updated_range(seen, ops.stop_gradient(images))
            self.seen_range.assign(seen)
        # Before a backbone that rescales its own pixels, these numbers do not describe the data.
        are_real = all(_LEAST_REAL_DEVIATION < std < _MOST_REAL_DEVIATION for std in self.std)
        return as_levels(images, self.statistics if are_real else None, seen)

    def scale_and_offset(self) -> list[np.ndarray]:
        mean, std = np.array(self.mean), np.array(self.std)
        return [x.astype(self.compute_dtype) for x in (1 / (255 * std), mean / std)]

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        scale, offset = self.scale_and_offset()
        levels = self.levels(inputs, learn=bool(training and self.trainable))
        return levels * self.widen(scale) - self.widen(offset)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        config = {"mean": list(self.mean), "std": list(self.std), "info": self.info}
        return {**super().get_config(), **config}
