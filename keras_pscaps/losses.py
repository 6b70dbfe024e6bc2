"""The margin and spread losses for whole images."""

from typing import Any

import keras
from keras import ops

from keras_pscaps.backends import Tensor, serializable
from keras_pscaps.errors import InputError
from keras_pscaps.windows import BOX_NUMBERS


@serializable
class MarginLoss(keras.losses.Loss):
    """The mean over classes of T·max(0, m⁺ − s)² + λ·(1 − T)·max(0, s − m⁻)².

    Labels are integers (B,) or (B, 1), or one-hot or multi-hot rows (B, classes). A label out of
    range makes the loss NaN, because XLA drops assertions. The gradients stay finite.

    Args:
        positive_margin: m⁺.
        negative_margin: m⁻.
        negative_weight: λ.
    """

    def __init__(
        self,
        positive_margin: float = 0.9,
        negative_margin: float = 0.1,
        negative_weight: float = 0.5,
        name: str = "margin_loss",
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.positive_margin = positive_margin
        self.negative_margin = negative_margin
        self.negative_weight = negative_weight

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        present, valid = _multi_hot(ops.convert_to_tensor(y_true), y_pred)
        missed = ops.square(ops.relu(self.positive_margin - y_pred))
        invented = ops.square(ops.relu(y_pred - self.negative_margin))
        loss = ops.mean(present * missed + self.negative_weight * (1 - present) * invented, axis=-1)
        return loss + ops.cast(ops.where(valid, 0.0, float("nan")), loss.dtype)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "positive_margin": self.positive_margin,
            "negative_margin": self.negative_margin,
            "negative_weight": self.negative_weight,
        }


@serializable
class SpreadLoss(keras.losses.Loss):
    """The sum over wrong classes of max(0, m − (a_true − a_wrong))², for matrix capsules.

    It takes the labels that `MarginLoss` takes. Of several true classes, it sums over each.
    `RisingMargin` makes the margin m rise during training.
    """

    def __init__(self, margin: float = 0.9, name: str = "spread_loss", **kwargs: Any) -> None:
        super().__init__(name=name, **kwargs)
        self.margin = margin

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        present, valid = _multi_hot(ops.convert_to_tensor(y_true), y_pred)
        shortfalls = ops.relu(self.margin - y_pred[..., None] + y_pred[..., None, :])
        pairs = present[..., None] * (1 - present[..., None, :])
        loss = ops.sum(pairs * ops.square(shortfalls), axis=(-2, -1))
        return loss + ops.cast(ops.where(valid, 0.0, float("nan")), loss.dtype)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "margin": self.margin}


def _multi_hot(labels: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the labels as rows like the scores, and whether each row's label is valid."""
    num_classes = scores.shape[-1]
    if len(labels.shape) == len(scores.shape) + 1 and labels.shape[-1] == BOX_NUMBERS + 1:
        raise InputError(
            "These labels are boxes, and this model's loss is for whole images. Train on them "
            "with `detection_trainer(model).fit(...)`."
        )
    if len(labels.shape) == len(scores.shape) and labels.shape[-1] in (num_classes, None):
        return labels, ops.all(ops.logical_and(labels >= 0, labels <= 1), axis=-1)
    if len(labels.shape) == len(scores.shape) - 1:
        labels = ops.expand_dims(labels, -1)
    if labels.shape[-1] != 1:
        raise InputError(
            f"This loss expects integer labels, or rows of {num_classes} like the scores. "
            f"Received: labels of shape {tuple(labels.shape)}"
        )
    matches = ops.equal(labels, ops.cast(ops.arange(num_classes), labels.dtype))
    return ops.cast(matches, scores.dtype), ops.any(matches, axis=-1)
