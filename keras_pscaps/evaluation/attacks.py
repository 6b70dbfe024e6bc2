"""Accuracy on images that were changed a little, on purpose, to mislead a model."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_pscaps.backends import Tensor, compile_inference, pullback
from keras_pscaps.data.composites import pixel_range
from keras_pscaps.data.split import Split
from keras_pscaps.errors import InputError
from keras_pscaps.evaluation.classification import single_accuracy, singles_for
from keras_pscaps.inference import Runner
from keras_pscaps.models.info import info_or_defaults
from keras_pscaps.models.parts import image_shape

_STEPS = {"fgsm": 1, "iterated": 10}


def evaluate_attacks(
    model: keras.Model,
    data: Any,
    *,
    source: keras.Model | None = None,
    epsilon: float = 0.1,
    split: str = "test",
    limit: int | None = 500,
    seed: int = 0,
) -> dict[str, float]:
    """Accuracy under the fast gradient sign method, `fgsm`, and under ten steps of it, `iterated`.

    No pixel moves by more than `epsilon` of its range. With a `source`, the changes are also made
    against that model, which gives `fgsm_transferred` and `iterated_transferred`.
    """
    check_epsilon(epsilon)
    if source and _takes(source) != _takes(model):
        raise InputError(
            "An attack is transferred between models with the same classes and training size. "
            "Choose a source that was trained on the same data."
        )
    singles, scorer, results = (
        singles_for(model, data, split).sample(limit, seed),
        Runner(model),
        {},
    )
    for suffix, target in {"": model, "_transferred": source}.items():
        if target:
            attacker = Attacker(target)
            for name, steps in _STEPS.items():
                scores = scorer(attacker.misleading(singles, epsilon, steps))
                results[name + suffix] = single_accuracy(scores, singles.labels)
    return results


def check_epsilon(epsilon: float) -> None:
    if not 0 < epsilon <= 1:
        raise InputError(f"`epsilon` is a share of a pixel's range, up to 1. Received: {epsilon!r}")


def _takes(model: keras.Model) -> tuple[Any, Any]:
    info = info_or_defaults(model)
    return info["class_names"], info.get("input_shape", image_shape(model)[2])


class Attacker:
    """Raises the best wrong score over the true one. Every head can be attacked alike that way."""

    def __init__(self, model: keras.Model) -> None:
        def ascent(images: Tensor, labels: Tensor) -> Tensor:
            scores, backward = pullback(
                lambda x: ops.cast(model(x, training=False), "float32"), images
            )
            true = ops.one_hot(labels, scores.shape[-1])
            rival = ops.one_hot(
                ops.argmax(ops.where(true > 0, -np.inf, scores), -1), scores.shape[-1]
            )
            return ops.sign(backward(rival - true))

        self._ascent = compile_inference(ascent, model)

    def misleading(self, singles: Split, epsilon: float, steps: int) -> np.ndarray:
        black, white = pixel_range(singles)
        changed, reach = [], epsilon * (white - black)
        for chunk, labels in singles.chunks():
            images = start = chunk.astype("float32")
            low, high = np.maximum(start - reach, black), np.minimum(start + reach, white)
            for _ in range(steps):
                signs = self._ascent(ops.convert_to_tensor(images), ops.convert_to_tensor(labels))
                step = min(1, 2.5 / steps) * reach * ops.convert_to_numpy(signs)
                images = np.clip(images + step, low, high)
            changed.append(images)
        return np.concatenate(changed)
