"""What a run does to train a classifier."""

import math
from dataclasses import replace
from typing import Any

import keras

from keras_pscaps.data.pipeline import Batches
from keras_pscaps.evaluation.classification import (
    calibrate_threshold,
    scenes_for,
    single_accuracy,
    top2_accuracies,
)
from keras_pscaps.inference import Runner
from keras_pscaps.models.heads import HEADS
from keras_pscaps.models.info import model_info, set_threshold, update_info
from keras_pscaps.models.precision import float32_copy
from keras_pscaps.recipes import Recipe
from keras_pscaps.reporting.report import write_run_report
from keras_pscaps.training import setup
from keras_pscaps.training.classifier.shortcuts import FEWEST_STEPS, Shortcuts
from keras_pscaps.training.monitoring import can_pair, classifier_callbacks
from keras_pscaps.training.task import Task

_FEWEST_IMAGES_TO_CALIBRATE = 50


class ClassificationTask(Task):
    def load(self) -> None:
        shape = self.known and model_info(self.known)["input_shape"]
        self.data = setup.load_data(self.config, shape)
        self.config = replace(self.config, batch_size=setup.batch_size(self.config, self.data))

    def fingerprint(self) -> str:
        return setup.fingerprint(self.data)

    def first_model(self) -> keras.Model:
        steps = math.ceil(len(self.data.split("train")) / self.config.batch_size)
        model = setup.first_model(self.config, self.data, steps * self.epochs, self.known)
        if self.config.flip is None and self.data.name is None:
            flip, reason = setup.decide_mirroring(self.data)
            update_info(model, flip=flip)
            self.say(reason)
        return model

    def batches(self, model: keras.Model) -> Batches:
        return self.data.numpy_batches(
            "train",
            self.config.batch_size,
            recipe=Recipe(**model_info(model)["recipe"]),
            seed=self.config.seed,
            flip=model_info(model).get("flip", self.config.flip),
        )

    def shortcuts(self, model: keras.Model) -> Shortcuts | None:
        info, batches = model_info(model), self.batches(model)
        is_long = len(batches) > FEWEST_STEPS
        if not (self.config.shortcuts and is_long) or HEADS[info["head"]].whole_network:
            return None
        leads = self.folder.read_leads()
        return Shortcuts(model, batches, Recipe(**info["recipe"]), self.epochs, leads)

    def plain_copy(self, model: keras.Model) -> keras.Model:
        return float32_copy(model)

    def callbacks(self, copy: keras.Model) -> list[keras.callbacks.Callback]:
        is_paper = self.config.full_recipe().name == "paper"
        return classifier_callbacks(copy, self.data, self.folder, test_curves=is_paper)

    def score(self, copy: keras.Model) -> dict[str, Any]:
        self.say("Scoring on the test split.")
        if len(self.data.splits.get("validation", ())) >= _FEWEST_IMAGES_TO_CALIBRATE:
            set_threshold(copy, calibrate_threshold(copy, self.data))
        test, scorer = self.data.split("test"), Runner(copy)
        self._singles, self._pairs = (test, scorer(test.images)), None
        metrics = {"sa": single_accuracy(self._singles[1], test.labels), "ta": None, "tca": None}
        if can_pair(copy, test):
            pairs = scenes_for(copy, test)
            self._pairs = pairs, scorer(pairs.images)
            metrics |= top2_accuracies(self._pairs[1], pairs.labels)
        return metrics

    def write_report(self, copy: keras.Model, metrics: dict[str, Any]) -> None:
        write_run_report(self.folder, copy, metrics, self._singles, self._pairs)
