from keras import ops

from keras_pscaps import routing
from keras_pscaps.backends import Shape, Tensor, serializable
from keras_pscaps.layers.full_precision import FullPrecisionLayer


@serializable
class CapsulePose(FullPrecisionLayer):
    """Maps capsules (..., M, out) to their mean direction (..., out), led by the longest."""

    def call(self, inputs: Tensor) -> Tensor:
        capsules = self.widen(inputs)
        weights = ops.stop_gradient(ops.square(routing.length(capsules, keepdims=True)))
        return ops.sum(routing.direction(capsules) * weights, -2) / ops.sum(weights, -2)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return *input_shape[:-2], input_shape[-1]
