from typing import Any

from keras_pscaps.backends import Shape, Tensor, serializable
from keras_pscaps.layers.full_precision import FullPrecisionLayer
from keras_pscaps.routing import length


@serializable
class CapsuleLength(FullPrecisionLayer):
    """Maps capsules (B, M, out) to their lengths (B, M), which are the class scores."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True

    def call(self, inputs: Tensor) -> Tensor:
        return length(self.widen(inputs))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return tuple(input_shape[:-1])
