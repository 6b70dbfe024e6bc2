from typing import Any

from keras_pscaps import routing
from keras_pscaps.backends import Shape, Tensor, serializable
from keras_pscaps.layers.full_precision import FullPrecisionLayer


@serializable
class Squash(FullPrecisionLayer):
    """Keeps the direction of each vector along the last axis, and brings its length below 1.

    Args:
        exponential: The length becomes 1 − exp(−|v|), as in Efficient-CapsNet, and not
            |v|² / (1 + |v|²).
    """

    def __init__(self, exponential: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.exponential = exponential
        self.supports_masking = True

    def call(self, inputs: Tensor) -> Tensor:
        squash = routing.exponential_squash if self.exponential else routing.squash
        return squash(self.widen(inputs))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "exponential": self.exponential}
