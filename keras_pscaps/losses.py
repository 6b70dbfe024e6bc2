"""The margin and spread losses for whole images, and the loss for windows."""

from dataclasses import asdict
from typing import Any

import keras
from keras import ops

from keras_pscaps.backends import Tensor, serializable
from keras_pscaps.errors import InputError
from keras_pscaps.windows import BOX_NUMBERS, IGNORED, WindowGrid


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


@serializable
class WindowLoss(keras.losses.Loss):
    """A focal loss on every window's scores, and an L1 loss on the boxes of those near an object.

    A window's target score falls as a Gaussian of its distance from the nearest object's centre,
    from 1 at that object's own nearest window. The sum is divided by that of the targets.

    Labels are (B, K, 5): left, top, right, bottom and the class, in the image's pixels. A class of
    -1 pads the list, and -2 marks a region in which a score is neither right nor wrong.
    Predictions are (B, H, W, classes + 4).

    Args:
        stride: See `WindowGrid`.
        offset: Likewise.
        object_size: Likewise.
        spread: The Gaussian's deviation, as a share of the object's side.
        box_weight: The factor on the loss of the boxes.
        class_weight: The factor on a further loss near each object: the cross-entropy of its
            class's share of the window's scores. It speeds up telling like classes apart.
        least_deviation: The Gaussian's deviation is never below this many pixels, nor below 0.4 of
            the stride. A higher floor gives a small object more windows, and so more weight.
    """

    def __init__(
        self,
        stride: int,
        offset: float,
        object_size: float,
        spread: float = 0.12,
        box_weight: float = 1.0,
        name: str = "window_loss",
        class_weight: float = 0.0,
        least_deviation: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.grid = WindowGrid(stride, offset, object_size)
        self.spread = spread
        self.box_weight = box_weight
        self.class_weight = class_weight
        self.least_deviation = least_deviation

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        grid, (batch, height, width, _) = self.grid, ops.shape(y_pred)
        windows = ops.reshape(y_pred, (batch, height * width, y_pred.shape[-1]))
        scores, numbers = windows[..., :-BOX_NUMBERS], windows[..., -BOX_NUMBERS:]
        index = ops.arange(height * width)
        places = ops.cast(ops.stack([index % width, index // width], axis=-1), "float32")
        centres, labels = (y_true[..., :2] + y_true[..., 2:4]) / 2, y_true[..., 4]
        sides = ops.maximum(y_true[..., 2:4] - y_true[..., :2], 1.0)

        # From every window to every object: (B, windows, K, 2).
        steps = centres[:, None] - (grid.offset + grid.stride * places)[None, :, None]
        floor = max(self.least_deviation, 0.4 * grid.stride)
        deviations = ops.maximum(self.spread * sides, floor)[:, None]
        distances = ops.sum(ops.square(steps / deviations), axis=-1)
        nearness = ops.exp((ops.min(distances, axis=1, keepdims=True) - distances) / 2)
        nearness = nearness * ops.cast(labels >= 0, "float32")[:, None]
        target = ops.max(nearness, axis=-1)
        owner = ops.one_hot(ops.argmax(nearness, axis=-1), ops.shape(labels)[1])
        classes = ops.one_hot(ops.cast(ops.maximum(labels, 0), "int32"), scores.shape[-1])
        wanted = ops.matmul(owner, classes) * target[..., None]

        inside = ops.all(2 * ops.abs(steps) < sides[:, None], axis=-1)
        ignored = ops.any(ops.logical_and(inside, ops.equal(labels, IGNORED)[:, None]), axis=-1)
        counted = ops.where(ignored, target, 1.0)
        entropy = -wanted * ops.log(scores + 1e-4) - (1 - wanted) * ops.log(1 - scores + 1e-4)
        focal = counted * ops.sum(ops.square(wanted - scores) * entropy, axis=-1)

        own_sides = ops.matmul(owner, sides)
        misplaced = numbers[..., :2] * grid.step_unit - ops.sum(owner[..., None] * steps, axis=2)
        missized = numbers[..., 2:] - ops.log(own_sides / grid.object_size)
        box = target * ops.sum(2 * ops.abs(misplaced) / own_sides + ops.abs(missized), axis=-1)
        mass = ops.maximum(ops.mean(ops.sum(target, axis=1)), 1.0)
        loss = focal + self.box_weight * box
        if self.class_weight:
            shares = (scores + 1e-2) / ops.sum(scores + 1e-2, axis=-1, keepdims=True)
            loss = loss - self.class_weight * ops.sum(wanted * ops.log(shares), axis=-1)
        return ops.sum(loss, axis=1) / mass

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            **asdict(self.grid),
            "spread": self.spread,
            "box_weight": self.box_weight,
            "class_weight": self.class_weight,
            "least_deviation": self.least_deviation,
        }
