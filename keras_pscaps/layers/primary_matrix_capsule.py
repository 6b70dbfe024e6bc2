from typing import Any

from keras import ops

from keras_pscaps.backends import Shape, Tensor, serializable
from keras_pscaps.errors import InputError, check_count
from keras_pscaps.layers.full_precision import FullPrecisionLayer
from keras_pscaps.layers.masks import silenced


@serializable
class PrimaryMatrixCapsule(FullPrecisionLayer):
    """A 1×1 convolution from a feature map (B, H, W, C) to `num_capsules` types of matrix capsule.

    It returns their poses (B, H, W, T, 4, 4) and their activations (B, H, W, T). A position that is
    masked has activations of zero, and so casts no vote.
    """

    def __init__(self, num_capsules: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_count("num_capsules", num_capsules)
        self.num_capsules = int(num_capsules)

    def build(self, input_shape: Shape) -> None:
        if len(input_shape) != 4 or input_shape[-1] is None:
            raise InputError(
                "PrimaryMatrixCapsule expects a feature map (batch, height, width, channels). "
                f"Received: input_shape={input_shape}"
            )
        shape = (input_shape[-1], 17 * self.num_capsules)
        self.kernel = self.add_weight(name="kernel", shape=shape, autocast=False)

    def call(self, inputs: Tensor, mask: Tensor = None) -> tuple[Tensor, Tensor]:
        inputs, types = silenced(self.widen(inputs), mask), self.num_capsules
        numbers = ops.matmul(inputs, self.widen(self.kernel))
        poses = ops.reshape(numbers[..., types:], (-1, *ops.shape(inputs)[1:3], types, 4, 4))
        return poses, silenced(ops.sigmoid(numbers[..., :types]), mask)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor) -> None:
        return None

    def compute_output_shape(self, input_shape: Shape) -> tuple[Shape, Shape]:
        activations = (*input_shape[:3], self.num_capsules)
        return (*activations, 4, 4), activations

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "num_capsules": self.num_capsules}
