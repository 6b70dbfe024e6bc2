import math
from collections.abc import Sequence
from typing import Any

from keras import layers, ops

from keras_pscaps.backends import Shape, Tensor, serializable
from keras_pscaps.layers.full_precision import FullPrecisionLayer
from keras_pscaps.layers.pixel_range import Statistics, unstandardised
from keras_pscaps.routing import length


@serializable
class Reconstruction(FullPrecisionLayer):
    """A decoder that redraws the image from the longest class capsule, as a training loss.

    Call it on `[capsules, images]`. It returns the capsules unchanged and does nothing outside
    training. Sabour et al. keep the true class's capsule; keeping the longest needs no label
    input, so the model still takes images alone.

    Args:
        image_shape: The (height, width, channels) to draw.
        weight: The factor on the mean squared error of pixels scaled to 0..1.
        hidden_units: The sizes of the hidden layers.
        statistics: The mean and the deviation by which the images are standardised, if they are.
    """

    def __init__(
        self,
        image_shape: Sequence[int],
        weight: float = 0.04,
        hidden_units: Sequence[int] = (512, 1024),
        statistics: Statistics | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.image_shape = tuple(image_shape)
        self.weight = weight
        self.hidden_units = tuple(hidden_units)
        self.statistics = statistics and tuple(map(tuple, statistics))
        sizes = [(units, "relu") for units in hidden_units] + [(math.prod(image_shape), "sigmoid")]
        self.dense_layers = [
            layers.Dense(units, activation, dtype=self.dtype_policy, name=f"dense{index}")
            for index, (units, activation) in enumerate(sizes)
        ]

    def build(self, input_shape: Sequence[Shape]) -> None:
        width = input_shape[0][1] * input_shape[0][2]
        for dense in self.dense_layers:
            dense.build((None, width))
            width = dense.units

    def decode(self, capsules: Tensor, classes: Tensor) -> Tensor:
        """Draws images in 0..1 from capsules (B, M, out), keeping one class's capsule in each."""
        _, count, size = capsules.shape
        kept = self.widen(capsules) * self.widen(ops.one_hot(classes, count))[:, :, None]
        hidden = ops.reshape(kept, (-1, count * size))
        for dense in self.dense_layers:
            hidden = dense(hidden)
        return ops.reshape(self.widen(hidden), (-1, *self.image_shape))

    def call(self, inputs: Sequence[Tensor], training: bool | None = None) -> Tensor:
        capsules, images = inputs
        if training:
            target = unstandardised(self.widen(images), self.statistics) / 255
            if tuple(images.shape[1:]) != self.image_shape:
                target = ops.image.resize(target, self.image_shape[:2])
            drawn = self.decode(capsules, ops.argmax(length(capsules), axis=-1))
            self.add_loss(self.weight * ops.mean(ops.square(drawn - target)))
        return ops.copy(self.widen(capsules))

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return input_shape[0]

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "image_shape": self.image_shape,
            "weight": self.weight,
            "hidden_units": self.hidden_units,
            "statistics": self.statistics,
        }
