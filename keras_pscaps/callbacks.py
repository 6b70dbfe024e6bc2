"""Callbacks for `model.fit`."""

from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_pscaps.data.split import Split, as_split
from keras_pscaps.errors import InputError, check_count
from keras_pscaps.evaluation.classification import top2_accuracies
from keras_pscaps.explain.maps import map_runner
from keras_pscaps.files import PathLike
from keras_pscaps.inference import Runner
from keras_pscaps.models.info import info_or_defaults, require_any_size
from keras_pscaps.models.parts import count_classes, has_input
from keras_pscaps.pixels import as_image_batch
from keras_pscaps.reporting.drawing import Panel, overlay, save_sheet
from keras_pscaps.reporting.sheets import heatmap_name, top_classes, true_classes


class Top2Evaluation(keras.callbacks.Callback):
    """Adds `ta` and `tca` to each epoch's logs.

    List it before the callbacks that read them, such as `EarlyStopping("ta", mode="max")`.

    Args:
        pairs: From `top2_pairs`, batched or not, or `(images, multi_hot_labels)` arrays.
        prefix: Put before both names, such as `"val_"`.
    """

    def __init__(self, pairs: Any, prefix: str = "") -> None:
        super().__init__()
        self.pairs = as_split(pairs)
        self.prefix = prefix
        labels = self.pairs.labels
        if labels.ndim != 2 or ((labels > 0.5).sum(axis=1) != 2).any():
            raise InputError(
                "Top2Evaluation needs pairs with two labels each, as multi-hot rows. Make them "
                f"with `top2_pairs`. Received: labels of shape {labels.shape}"
            )

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        # A subclassed model has no shapes until its first batch.
        self._scorer = self._checked_scorer() if has_input(self.model) else None

    def _checked_scorer(self) -> Runner:
        require_any_size(self.model, "Top-2")
        labelled, scored = self.pairs.labels.shape[1], count_classes(self.model)
        if labelled != scored:
            raise InputError(
                f"The pairs have {labelled} classes and the model {scored}. Pass "
                f"num_classes={scored} to `top2_pairs`."
            )
        return Runner(self.model, live=True)

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        self._scorer = self._scorer or self._checked_scorer()
        accuracies = top2_accuracies(self._scorer(self.pairs.images), self.pairs.labels)
        if logs is not None:
            logs.update({self.prefix + key: value for key, value in accuracies.items()})


class ProbAMCallback(keras.callbacks.Callback):
    """Saves a labelled sheet of heatmaps, `epoch_001.png` and so on, always of the same images.

    Heads without capsules get Grad-CAM.

    Args:
        images: A data set or `(images, labels)` arrays, of pairs or singles, or images alone.
        directory: Where the sheets go.
        num_images: How many to draw.
    """

    def __init__(self, images: Any, directory: PathLike = "heatmaps", num_images: int = 12) -> None:
        super().__init__()
        check_count("num_images", num_images)
        self.directory = Path(directory)
        self.labelled = isinstance(images, tuple | Split) or hasattr(images, "element_spec")
        if hasattr(images, "element_spec") and images.cardinality() == -1:
            images = images.take(num_images)
        if not self.labelled:
            images = as_image_batch(images)
            images = images, np.zeros(len(images))
        self.images, self.labels = as_split(images).sample(num_images).arrays()

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        self._mapper = self._new_mapper() if has_input(self.model) else None

    def _new_mapper(self) -> Runner:
        return map_runner(self.model, "heatmap", live=True)

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        self._mapper = self._mapper or self._new_mapper()
        found, names = self._mapper(self.images), info_or_defaults(self.model)["class_names"]
        panels = []
        for image, label, heatmap, scores in zip(
            self.images, self.labels, found["heatmap"], found["scores"], strict=True
        ):
            truth = true_classes(label, names) if self.labelled else []
            caption = f"True: {', '.join(truth)}\n" if truth else ""
            caption += f"Top: {top_classes(scores, names, len(truth) or 2)}"
            panels.append(Panel(overlay(image, heatmap), caption))
        title = f"{heatmap_name(self.model)} after epoch {epoch + 1}"
        save_sheet(self.directory / f"epoch_{epoch + 1:03d}.png", panels, columns=4, title=title)
