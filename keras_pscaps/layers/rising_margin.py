from typing import Any

from keras import ops

from keras_pscaps.backends import Shape, Tensor, serializable
from keras_pscaps.errors import check_count
from keras_pscaps.layers.full_precision import FullPrecisionLayer


@serializable
class RisingMargin(FullPrecisionLayer):
    """Makes the margin of `SpreadLoss(end)` rise from `start` over the first `steps` of training.

    A Keras loss cannot keep count of the steps, so this last layer does. In training it multiplies
    the scores by end / m, which gives the loss at the margin m times a constant. Outside training
    it changes nothing. Under `split_over_cores`, each share of a batch counts as a step.
    """

    def __init__(self, steps: int, start: float = 0.2, end: float = 0.9, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_count("steps", steps)
        self.steps, self.start, self.end = int(steps), start, end

    def build(self, input_shape: Shape) -> None:
        self.step = self.add_weight(
            name="step",
            shape=(),
            initializer="zeros",
            trainable=False,
            autocast=False,
        )

    def call(self, scores: Tensor, training: bool | None = None) -> Tensor:
        if not training:
            return ops.copy(self.widen(scores))
        step = self.widen(self.step)
        margin = self.start + (self.end - self.start) * ops.minimum(step / self.steps, 1)
        self.step.assign(step + 1)
        return self.widen(scores) * (self.end / margin)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "steps": self.steps, "start": self.start, "end": self.end}
