from keras import ops

from keras_pscaps.backends import Shape, Tensor, serializable
from keras_pscaps.layers.full_precision import FullPrecisionLayer


@serializable
class ClassChances(FullPrecisionLayer):
    """Each class's share of a softmax over the classes and "nothing", whose logit is zero."""

    def call(self, inputs: Tensor) -> Tensor:
        logits = self.widen(inputs)
        return ops.softmax(ops.pad(logits, ((0, 0), (0, 0), (0, 0), (0, 1))))[..., :-1]

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
