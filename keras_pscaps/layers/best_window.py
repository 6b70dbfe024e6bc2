from keras import ops

from keras_pscaps.backends import Shape, Tensor, serializable
from keras_pscaps.layers.full_precision import FullPrecisionLayer
from keras_pscaps.windows import BOX_NUMBERS


@serializable
class BestWindow(FullPrecisionLayer):
    """Maps windows (B, H, W, classes + 4), their scores and boxes, to each class's best score."""

    def call(self, inputs: Tensor) -> Tensor:
        return ops.max(self.widen(inputs)[..., :-BOX_NUMBERS], axis=(1, 2))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], input_shape[-1] - BOX_NUMBERS
