import math
from typing import Any

from keras import layers, ops

from keras_pscaps import routing
from keras_pscaps.backends import Shape, Tensor, serializable
from keras_pscaps.errors import InputError, check_count
from keras_pscaps.layers.full_precision import FullPrecisionLayer
from keras_pscaps.layers.masks import silenced


@serializable
class PrimaryCapsReshape(FullPrecisionLayer):
    """Cuts the features (B, ..., C) at every position into a list of capsules (B, N, capsule_dim).

    The positions may be those of a sequence, an image, a volume, a map of capsules or a set. Each
    gives C / capsule_dim capsules, which inherit its mask.

    Args:
        capsule_dim: The size of a capsule. It must divide C.
        gain: A constant factor on the capsules.
        squash: Squash the capsules, as the original CapsNet does. `"exponential"` squashes them
            as Efficient-CapsNet does.
    """

    def __init__(
        self, capsule_dim: int = 32, gain: float = 1.0, squash: bool | str = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        check_count("capsule_dim", capsule_dim)
        self.capsule_dim = int(capsule_dim)
        self.gain = gain
        self.squash = squash

    def build(self, input_shape: Shape) -> None:
        if len(input_shape) < 2 or input_shape[-1] is None or input_shape[-1] % self.capsule_dim:
            raise InputError(
                "PrimaryCapsReshape expects (batch, positions..., channels), with channels a "
                f"multiple of capsule_dim={self.capsule_dim}. Received: input_shape={input_shape}"
            )

    def call(self, inputs: Tensor, mask: Tensor = None) -> Tensor:
        # An explicit count keeps the shape defined for an empty batch.
        count = math.prod(ops.shape(inputs)[1:-1]) * (inputs.shape[-1] // self.capsule_dim)
        capsules = ops.reshape(silenced(self.widen(inputs), mask), (-1, count, self.capsule_dim))
        if self.gain != 1:
            capsules = capsules * self.gain
        if self.squash == "exponential":
            return routing.exponential_squash(capsules)
        return routing.squash(capsules) if self.squash else capsules

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor) -> Tensor:
        if previous_mask is None:
            return None
        sizes = inputs.shape[len(previous_mask.shape) :]
        if not sizes or None in sizes:
            return None  # the masked capsules are zero, and so cast no vote even without a mask
        flat = previous_mask if len(previous_mask.shape) == 2 else layers.Flatten()(previous_mask)
        return ops.repeat(ops.cast(flat, "bool"), math.prod(sizes) // self.capsule_dim, axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, *sizes = input_shape
        count = None if None in sizes else math.prod(sizes) // self.capsule_dim
        return batch, count, self.capsule_dim

    def get_config(self) -> dict[str, Any]:
        config = {"capsule_dim": self.capsule_dim, "gain": self.gain, "squash": self.squash}
        return {**super().get_config(), **config}
