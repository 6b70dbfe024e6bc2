"""What a run does to train a detector."""

import hashlib
import json
import math
import warnings
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import keras
import numpy as np

from keras_pscaps.data.box_data import BoxData, Photo
from keras_pscaps.data.load import load_dataset
from keras_pscaps.data.plan import Plan, make_plan, scene_batches
from keras_pscaps.data.scene_batches import SceneBatches
from keras_pscaps.data.transforms import Poses
from keras_pscaps.detection.detector import Detector
from keras_pscaps.errors import InputError, check_count, listing
from keras_pscaps.evaluation.detection import USUAL_THRESHOLD, Scorecard, score_photos
from keras_pscaps.models.backbones import get_backbone
from keras_pscaps.models.build import build_model
from keras_pscaps.models.heads import WINDOW_HEADS
from keras_pscaps.models.info import model_info, set_threshold, update_info
from keras_pscaps.models.precision import float32_copy
from keras_pscaps.models.windows import detection_trainer, window_maps, with_scores
from keras_pscaps.reporting.detection_report import write_detection_report
from keras_pscaps.training import fine_tuning
from keras_pscaps.training.config import DEFAULT_EPOCHS, TrainConfig
from keras_pscaps.training.run_folder import RunFolder
from keras_pscaps.training.task import Task

_PHOTOS_WATCHED = 8
_MOST_PHOTOS_TO_CALIBRATE = 500


def load_photos(config: TrainConfig) -> BoxData:
    """A detector has few photos to spare, so it holds out one split and not two."""
    data = load_dataset(
        config.data,
        data_dir=config.data_dir,
        validation_split=config.validation_split or 0,
        test_split=0,
        skip_corrupt=config.skip_corrupt,
        task="detect",
    )
    if not isinstance(data, BoxData):
        raise InputError(f"{config.data} has no boxes. Give COCO, Pascal VOC or YOLO annotations.")
    return data


def detection_batches(
    model: keras.Model,
    data: BoxData,
    steps: int,
    batch_size: int = 8,
    *,
    seed: int = 0,
    flip: bool = True,
    turn: bool = True,
) -> SceneBatches:
    """Scenes for `detection_trainer(model).fit`, which takes the result's `.dataset()`.

    Each pass has `steps` new batches. The scale that suits the data is recorded in the model.
    """
    check_count("steps", steps)
    check_count("batch_size", batch_size)
    info = model_info(window_maps(model))
    photos = data.relabelled(info["class_names"]).split("train")
    plan = make_plan(photos, info["grid"]["object_size"], info["grid"]["stride"])
    update_info(model, plan=asdict(plan), threshold=USUAL_THRESHOLD)
    poses, channels = Poses.allowing(flip, turn), info["input_shape"][2]
    return scene_batches(
        photos, plan, poses, channels=channels, batch_size=batch_size, steps=steps, seed=seed
    )


class DetectionTask(Task):
    def __init__(
        self,
        config: TrainConfig,
        folder: RunFolder,
        known: keras.Model | None,
        say: Callable[[str], None],
    ) -> None:
        super().__init__(config, folder, known, say)
        self.data = load_photos(config)
        _warn_of_untrained_classes(self.data)

    def fingerprint(self) -> str:
        digest = hashlib.sha256(json.dumps(self.data.class_names).encode())
        for name, photos in self.data.splits.items():
            for photo in photos:
                rows = np.column_stack([photo.boxes.round(1), photo.labels, photo.counted])
                digest.update(name.encode() + rows.astype("<f8").tobytes())
        return digest.hexdigest()

    def first_model(self) -> keras.Model:
        config, source = self.config, self.known
        known = model_info(source) if source else {}
        inherits_head = known.get("head") in WINDOW_HEADS
        head = config.head or (known["head"] if inherits_head else "ps_window")
        if head not in WINDOW_HEADS:
            raise InputError(
                f"The {head!r} head scores whole images, so it cannot detect. Leave out --head, "
                f"or choose from: {', '.join(WINDOW_HEADS)}."
            )
        channels = known["input_shape"][2] if source else config.channels or 3
        options = fine_tuning.model_options(config, head, config.full_recipe(), source, "resnet18")
        backbone = options["backbone"] = get_backbone(
            options["backbone"],
            (1, 1, channels),
            options.pop("backbone_weights"),
            options["depth"] if options["backbone"] == "paper" else config.depth,
            for_windows=True,
        )
        plan = make_plan(self.data.split("train"), backbone.object_size, backbone.stride)
        window = known["window"] if known.get("head") == head else plan.window
        model = build_model(
            head,
            class_names=self.data.class_names,
            input_shape=(plan.tile, plan.tile, channels),
            window=window if head == "ps_window" else None,
            **options,
        )
        if source:
            fine_tuning.copy_weights(source, model)
        update_info(model, plan=asdict(plan), threshold=USUAL_THRESHOLD)
        steps = self._steps(plan) * self.epochs
        return detection_trainer(model, steps, learning_rate=options["learning_rate"])

    def _steps(self, plan: Plan) -> int:
        return self.config.steps or math.ceil(plan.scenes / DEFAULT_EPOCHS / self.config.batch_size)

    def batches(self, model: keras.Model) -> SceneBatches:
        config, info = self.config, model_info(model)
        plan = Plan(**info["plan"])
        self.say(
            f"Photos are scaled by {plan.scale:.2f}, which makes a typical object "
            f"{plan.object_size:g} pixels wide for the {info['backbone']} backbone. The window is "
            f"{info['window']} cell(s) wide. The run has {self.epochs} epoch(s) of "
            f"{self._steps(plan)} steps, each on {config.batch_size} scenes of {plan.tile} pixels."
        )
        self._batches = scene_batches(
            self.data.split("train"),
            plan,
            Poses.allowing(config.flip, config.turn),
            channels=info["input_shape"][2],
            batch_size=config.batch_size,
            steps=self._steps(plan),
            seed=config.seed,
        )
        return self._batches

    def plain_copy(self, model: keras.Model) -> keras.Model:
        return float32_copy(with_scores(model))

    def callbacks(self, copy: keras.Model) -> list[keras.callbacks.Callback]:
        photos = self.data.splits.get("validation")
        return [_BoxEvaluation(copy, _spread(photos, _PHOTOS_WATCHED))] if photos else []

    def score(self, copy: keras.Model) -> dict[str, Any]:
        detector, split = Detector(copy), self.data.scored_split
        self._card: Scorecard | None = None
        if photos := self.data.splits.get("validation"):
            self.say("Choosing the threshold on the validation split.")
            most = len(photos) if split == "validation" else _MOST_PHOTOS_TO_CALIBRATE
            self._card = score_photos(detector, _spread(photos, most))
            set_threshold(copy, self._card.best_threshold())
        if "test" in self.data.splits:
            self.say("Scoring on the test split.")
            self._card = score_photos(detector, self.data.split("test"))
        if self._card is None:
            return {"split": None}
        return {"split": split, **self._card.figures(model_info(copy)["threshold"])}

    def write_report(self, copy: keras.Model, metrics: dict[str, Any]) -> None:
        write_detection_report(self.folder, copy, metrics, self._batches, self._card)


class _BoxEvaluation(keras.callbacks.Callback):
    def __init__(self, model: keras.Model, photos: list[Photo]) -> None:
        super().__init__()
        self.detector, self.photos = Detector(model, live=True), photos

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        figures = score_photos(self.detector, self.photos, sizes=(1, 1)).figures(USUAL_THRESHOLD)
        if logs is not None and figures["objects"]:
            logs["val_map50"] = figures["map50"]


def _spread(photos: list[Photo], most: int) -> list[Photo]:
    return photos[:: math.ceil(len(photos) / most)]


def _warn_of_untrained_classes(data: BoxData) -> None:
    trained = {label for photo in data.split("train") for label in photo.labels[photo.counted]}
    if absent := [name for label, name in enumerate(data.class_names) if label not in trained]:
        warnings.warn(
            f"No training photo has a box of these classes, so they will not be found:"
            f"{listing(absent)}",
            stacklevel=2,
        )
