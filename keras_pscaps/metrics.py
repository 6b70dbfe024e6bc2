"""Keras metrics, for images that hold one object or several."""

from typing import Any

import keras
from keras import ops

from keras_pscaps.backends import Tensor, serializable
from keras_pscaps.errors import InputError, check_count


@serializable
class Accuracy(keras.metrics.Mean):
    """How often the highest score is a true class's, with integer, one-hot or multi-hot labels.

    Keras's own `"accuracy"` keeps to the form of label that it met first.
    """

    def __init__(self, name: str = "accuracy", dtype: Any = None) -> None:
        super().__init__(name=name, dtype=dtype)
        self._direction = "up"

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> None:
        labels, best = ops.cast(y_true, "float32"), ops.argmax(y_pred, axis=-1)
        if len(labels.shape) == 2 and labels.shape[-1] != 1:
            chosen = ops.sum(labels * ops.one_hot(best, y_pred.shape[-1], dtype="float32"), axis=-1)
            is_right = chosen >= ops.max(labels, axis=-1)
        else:
            is_right = ops.equal(ops.reshape(labels, (-1,)), ops.cast(best, "float32"))
        super().update_state(ops.cast(is_right, self.dtype), sample_weight)


@serializable
class TopKSetAccuracy(keras.metrics.Mean):
    """How often the k highest scores are exactly an image's k labels. A tie counts as wrong.

    Labels are multi-hot rows with k ones. Anything else is an error; inside a compiled function,
    where values cannot be seen, rows with another number of ones make the result NaN.

    Args:
        k: The number of objects in each image.
        threshold: If given, all k scores must also reach it.
    """

    def __init__(
        self, k: int, threshold: float | None = None, name: str | None = None, dtype: Any = None
    ) -> None:
        check_count("k", k)
        default_name = f"top{k}_accuracy" if threshold is None else f"top{k}_confident_accuracy"
        super().__init__(name=name or default_name, dtype=dtype)
        self.k = k
        self.threshold = threshold
        self._direction = "up"

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> None:
        labels = ops.cast(ops.convert_to_tensor(y_true), "float32")
        scores = ops.cast(ops.convert_to_tensor(y_pred), "float32")
        problem = (
            f"{type(self).__name__} needs multi-hot labels with {self.k} ones a row, as "
            "`top2_pairs` and `make_scenes` give. For single labels use 'accuracy'. Received: "
        )
        if len(labels.shape) != 2 or labels.shape[-1] not in (scores.shape[-1], None):
            raise InputError(f"{problem}labels of shape {tuple(labels.shape)}")
        present = labels > 0.5
        valid = ops.equal(ops.sum(ops.cast(present, "int32"), axis=-1), self.k)
        if _known_false(ops.all(valid)):
            raise InputError(f"{problem}a row with another number of ones")
        weakest = ops.min(ops.where(present, scores, float("inf")), axis=-1)
        correct = weakest > ops.max(ops.where(present, float("-inf"), scores), axis=-1)
        if self.threshold is not None:
            correct = ops.logical_and(correct, weakest >= self.threshold)
        values = ops.where(valid, ops.cast(correct, self.dtype), float("nan"))
        super().update_state(values, sample_weight)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "k": self.k, "threshold": self.threshold}


@serializable
class Top2Accuracy(TopKSetAccuracy):
    """The paper's TA, or with `threshold=0.5` its TCA."""

    def __init__(
        self, threshold: float | None = None, name: str | None = None, dtype: Any = None
    ) -> None:
        super().__init__(2, threshold, name, dtype)

    def get_config(self) -> dict[str, Any]:
        return {key: value for key, value in super().get_config().items() if key != "k"}


def _known_false(condition: Tensor) -> bool:
    try:
        return not bool(ops.convert_to_numpy(condition))
    except (TypeError, NotImplementedError, RuntimeError):  # a traced tensor has no value yet
        return False
