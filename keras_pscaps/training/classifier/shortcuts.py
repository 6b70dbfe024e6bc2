"""Two shortcuts with which a long run on a CPU does about half the work.

An image that the model has learnt adds almost nothing to a gradient, so it is shown only now and
then. And the canvas, which costs pixels, is left to the second half of the epochs.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import keras
import numpy as np

from keras_pscaps.backends import Tensor
from keras_pscaps.data.pipeline import Batches
from keras_pscaps.recipes import Recipe

# No epoch is cut below this, so a small data set trains as it would without shortcuts.
FEWEST_STEPS = 150
_LEAST_CHANCE = 0.3
# An image is always shown while it lacks this share of the lead that the loss asks for.
_UNLEARNT = 0.4
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_SCORES = "scores"


class Shortcuts(keras.callbacks.Callback):
    """Chooses each epoch's images, and as a callback learns from that epoch's own scores.

    Attributes:
        leads: For each training image, by how much its class led the next when it was last shown.
            A resumed run passes their bytes, and a new one starts from zeros.
    """

    def __init__(
        self,
        model: keras.Model,
        batches: Batches,
        recipe: Recipe,
        epochs: int,
        leads: bytes = b"",
    ) -> None:
        super().__init__()
        self.set_model(model)
        self.leads = np.frombuffer(bytearray(leads or 4 * batches.examples), "<f4")
        self._whole, self._epochs = batches, epochs
        self._wanted_lead = recipe.positive_margin - recipe.negative_margin
        model.compute_metrics = partial(_with_scores, model.compute_metrics)

    def shortened(self, epoch: int) -> Batches:
        whole = self._whole
        least = max(_LEAST_CHANCE, FEWEST_STEPS / len(whole))
        chances = np.clip((1 - self.leads / self._wanted_lead) / _UNLEARNT, least, 1)
        # Weighting each image by its chance would keep the loss unbiased, but it scores lower.
        # Steps of the golden ratio bring an image back at even intervals, as fresh draws would not.
        phases = np.random.default_rng(whole.seed).random(whole.examples) + epoch * _GOLDEN_RATIO
        self._shown, self._epoch = np.flatnonzero(phases % 1 < chances), epoch
        augmentation = whole.augmentation
        if augmentation and epoch < self._epochs // 2:
            augmentation = replace(augmentation, canvas=1.0)
        elif epoch == self._epochs // 2:
            # Given a second size, TensorFlow traces for any size, and rounds unlike a resumed run.
            self.model.train_function = None
        shown = whole.split.select(self._shown)
        self._batches = replace(whole, split=shown, augmentation=augmentation)
        return self._batches

    def on_train_batch_end(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        rows = self._shown[self._batches.rows(self._epoch, batch)]
        scores = np.atleast_2d((logs or {})[_SCORES])[: len(rows)]
        is_true = np.arange(scores.shape[1]) == self._whole.split.labels[rows, None]
        self.leads[rows] = scores[is_true] - np.where(is_true, 0, scores).max(axis=1)
        # The learning rate's schedule counts the steps of whole epochs, so it must keep up.
        epochs_done = self._epoch + (batch + 1) / len(self._batches)
        self.model.optimizer.iterations.assign(round(epochs_done * len(self._whole)))

    def figures(self) -> dict[str, float]:
        """Of the last epoch. The accuracy counts every image, as it fared when last shown."""
        shown = len(self._shown) / len(self.leads)
        return {"accuracy": float(np.mean(self.leads > 0)), "shown": shown}


def _with_scores(
    compute_metrics: Any, x: Tensor, y: Tensor, y_pred: Tensor, sample_weight: Tensor = None
) -> dict[str, Tensor]:
    return {**compute_metrics(x, y, y_pred, sample_weight), _SCORES: y_pred}
