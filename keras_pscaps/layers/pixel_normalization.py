import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_pscaps.backends import Shape, Tensor, serializable
from keras_pscaps.layers.full_precision import FullPrecisionLayer


@serializable
class PixelNormalization(FullPrecisionLayer):
    """Standardises raw pixels, 0 to 255, and carries the model's description in its config.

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

    # Held as text: Keras would wrap and track a nested dictionary as if it held weights.
    @property
    def info(self) -> dict[str, Any]:
        return json.loads(self._info_json)

    @info.setter
    def info(self, info: dict[str, Any]) -> None:
        self._info_json = json.dumps(dict(info))

    def call(self, inputs: Tensor) -> Tensor:
        mean, std = np.array(self.mean), np.array(self.std)
        scale, offset = (x.astype(self.compute_dtype) for x in (1 / (255 * std), mean / std))
        return self.widen(inputs) * self.widen(scale) - self.widen(offset)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        config = {"mean": list(self.mean), "std": list(self.std), "info": self.info}
        return {**super().get_config(), **config}
