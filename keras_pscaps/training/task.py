"""The steps of a run that differ between a classifier and a detector."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import keras

from keras_pscaps.data.pipeline import BatchSource
from keras_pscaps.training.classifier.shortcuts import Shortcuts
from keras_pscaps.training.config import TrainConfig
from keras_pscaps.training.run_folder import RunFolder


class Task(ABC):
    """Making one loads `data`. `known` is the model to resume or to fine-tune, if there is one."""

    data: Any

    def __init__(
        self,
        config: TrainConfig,
        folder: RunFolder,
        known: keras.Model | None,
        say: Callable[[str], None],
    ) -> None:
        self.config, self.folder, self.known, self.say = config, folder, known, say
        self.epochs = config.epochs or 0
        self.load()

    @abstractmethod
    def load(self) -> None:
        """Sets `data`."""

    @abstractmethod
    def fingerprint(self) -> str:
        """A digest that changes with the data's classes and labels."""

    @abstractmethod
    def first_model(self) -> keras.Model:
        """The compiled model that `fit` trains."""

    def complete_data(self, model: keras.Model) -> bool:
        """Makes what the data lacks, and says whether the first model must then be made anew.

        This is the first step that may write to the run folder.
        """
        return False

    @abstractmethod
    def batches(self, model: keras.Model) -> BatchSource:
        """What it trains on."""

    def shortcuts(self, model: keras.Model) -> Shortcuts | None:
        """What shortens the epochs on one CPU, if anything does."""
        return None

    @abstractmethod
    def plain_copy(self, model: keras.Model) -> keras.Model:
        """The float32 model on one device that is scored, drawn and saved as `model.keras`."""

    @abstractmethod
    def callbacks(self, copy: keras.Model) -> list[keras.callbacks.Callback]:
        """What watches the copy after each epoch."""

    def after_epoch(self, epoch: int, copy: keras.Model) -> None:  # noqa: B027 - most tasks need none
        """May change what the later epochs train on."""

    @abstractmethod
    def score(self, copy: keras.Model) -> dict[str, Any]:
        """Sets the copy's threshold, and returns its final scores."""

    @abstractmethod
    def write_report(self, copy: keras.Model, metrics: dict[str, Any]) -> None:
        """Called after `score`."""
