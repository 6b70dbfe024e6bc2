"""What a run does to train a detector on photos with boxes."""

import hashlib
import json
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any

import keras
import numpy as np

from keras_pscaps.data.box_data import BoxData, Photo, counted_labels
from keras_pscaps.data.decode import white_level_of
from keras_pscaps.data.pipeline import seed_or_global
from keras_pscaps.data.split import evenly_spread
from keras_pscaps.detection.detector import Detector
from keras_pscaps.errors import InputError, check_count, listing
from keras_pscaps.evaluation.detection import USUAL_THRESHOLD, Scorecard, score_photos
from keras_pscaps.models.backbones import Backbone, get_backbone
from keras_pscaps.models.build import build_model
from keras_pscaps.models.heads import HEADS
from keras_pscaps.models.info import ModelInfo, model_info, set_threshold, update_info
from keras_pscaps.models.precision import float32_copy
from keras_pscaps.models.windows import detection_trainer, window_maps, with_scores
from keras_pscaps.reporting.detection_report import write_detection_report
from keras_pscaps.scenes.batches import SceneBatches
from keras_pscaps.scenes.plan import Plan, choose_poses, make_plan, scene_batches
from keras_pscaps.scenes.posing import boxed_objects, safe_poses
from keras_pscaps.scenes.transforms import Poses, Transform
from keras_pscaps.training import fine_tuning, setup
from keras_pscaps.training.config import DEFAULT_EPOCHS
from keras_pscaps.training.detector.format_2 import with_recorded_boxes
from keras_pscaps.training.detector.photo_sources import Source, with_backgrounds
from keras_pscaps.training.detector.unboxed import as_photos
from keras_pscaps.training.task import Task

LIGHT_NETWORK = "votes", "mobilenet"
BATCH_SIZE = 8
_PHOTOS_WATCHED = 8
_MOST_PHOTOS_TO_CALIBRATE = 500


def detection_batches(
    model: keras.Model,
    data: BoxData,
    steps: int,
    batch_size: int = BATCH_SIZE,
    *,
    seed: int | None = None,
    flip: bool | None = None,
    turn: bool | None = None,
    transforms: Sequence[Transform] = (),
) -> SceneBatches:
    """Scenes for `detection_trainer(model).fit`, which takes the result's `.dataset()`.

    Each pass has `steps` new batches. The scale that suits the data is recorded in the model.
    `transforms` are applied to each scene last, in order.
    """
    check_count("steps", steps)
    check_count("batch_size", batch_size)
    info = model_info(window_maps(model))
    photos = data.relabelled(info["class_names"]).split("train")
    plan = make_plan(photos, info["grid"]["object_size"], info["grid"]["stride"])
    update_info(model, plan=asdict(plan), threshold=USUAL_THRESHOLD)
    poses, channels = _poses_for(photos, info["class_names"], flip, turn), info["input_shape"][2]
    batches = scene_batches(
        photos,
        plan,
        poses,
        channels=channels,
        batch_size=batch_size,
        steps=steps,
        seed=seed_or_global(seed),
        turns=info["turns"],
    )
    return replace(batches, transforms=(*batches.transforms, *transforms))


class DetectionTask(Task):
    haste = 1.0
    usual_batch_size = BATCH_SIZE
    # With `--size small`, the smallest objects in its scenes then span three cells of the map.
    cells_if_small = 4

    def __init__(self, source: Source, *arguments: Any) -> None:
        self.data, self._boxes = source
        self._photos: BoxData | None = None
        super().__init__(*arguments)

    def usual_network(self) -> tuple[str, str]:
        """The head and the backbone, where the user names neither."""
        return LIGHT_NETWORK if self.config.size == "small" else ("ps_window", "resnet18")

    def load(self) -> None:
        # Several devices share a batch out, so theirs is never a smaller one.
        usual = self.usual_batch_size if self.config.strategy == "single" else BATCH_SIZE
        self.config = replace(self.config, batch_size=self.config.batch_size or usual)
        if isinstance(self.data, BoxData):
            self.data = with_backgrounds(self.data, self.config)

    def complete_data(self, model: keras.Model) -> bool:
        photos = self.data_as_photos()
        if self._boxes == "to find":
            photos = with_recorded_boxes(photos, self.folder)
        elif self._boxes == "whole":
            self.say("The images are small and cut to their objects, so each is used whole.")
        trained = counted_labels(photos.split("train"))
        warn_of_untrained_classes([x for k, x in enumerate(photos.class_names) if k not in trained])
        self._photos = photos
        return self._boxes != "given"

    def data_as_photos(self) -> BoxData:
        if isinstance(self.data, BoxData):
            return self.data
        photos = as_photos(self.data, self.folder, self._boxes == "whole", self.say)
        return with_backgrounds(photos, self.config)

    @property
    def class_names(self) -> list[str]:
        return self.data.class_names

    @property
    def photos(self) -> BoxData:
        """With their boxes. Before `complete_data`, images that have none get a stand-in."""
        if self._photos or self._boxes == "given":
            return self._photos or self.data
        stand_in = Photo.of("", (64, 64), [0, 0, 64, 64], [0])
        return BoxData(self.data.class_names, {"train": [stand_in]})

    def fingerprint(self) -> str:
        if not isinstance(self.data, BoxData):
            return setup.fingerprint(self.data)
        digest = hashlib.sha256(json.dumps(self.data.class_names).encode())
        for name, photos in self.data.splits.items():
            for photo in photos:
                rows = np.column_stack([photo.boxes.round(1), photo.labels, photo.counted])
                digest.update(name.encode() + rows.astype("<f8").tobytes())
        return digest.hexdigest()

    def first_model(self) -> keras.Model:
        config, source = self.config, self.known
        known = model_info(source) if source else {}
        window_heads = [name for name, traits in HEADS.items() if traits.has_windows]
        inherits_head = known.get("head") in window_heads
        usual_head, usual_backbone = self.usual_network()
        # Of the heads with windows, only this one has a routing.
        usual_head = "ps_window" if config.routing else usual_head
        head = config.head or (known["head"] if inherits_head else usual_head)
        if head not in window_heads:
            raise InputError(
                f"The {head!r} head scores whole images, so it cannot detect. Leave out --head, "
                f"or choose from: {', '.join(window_heads)}."
            )
        channels = known["input_shape"][2] if source else config.channels or 3
        recipe = config.full_recipe()
        options = fine_tuning.model_options(
            config, head, recipe, source, usual_backbone, self.haste
        )
        backbone = get_backbone(
            options["backbone"],
            (1, 1, channels),
            options.pop("backbone_weights"),
            options["depth"] if options["backbone"] == "paper" else config.depth,
            for_windows=True,
        )
        object_size = known["grid"]["object_size"] if inherits_head else backbone.object_size
        if config.size == "small":
            object_size = min(object_size, self.cells_if_small * backbone.stride)
        backbone = options["backbone"] = replace(backbone, object_size=object_size)
        plan = self.first_plan(backbone, bool(source or backbone.pretrained_layers))
        window = known["window"] if known.get("head") == head else plan.window
        model = build_model(
            head,
            class_names=self.class_names,
            input_shape=(plan.tile, plan.tile, channels),
            window=window if head == "ps_window" else None,
            any_angle=bool(known.get("turns") if config.any_angle is None else config.any_angle),
            **options,
        )
        if source:
            fine_tuning.copy_weights(source, model)
        white = known.get("white_level")
        if white is None and isinstance(self.data, BoxData):
            white = white_level_of(photo.file for photo in self.data.splits.get("train", ()))
        update_info(model, plan=asdict(plan), threshold=USUAL_THRESHOLD, white_level=white)
        steps = self.steps(plan) * self.epochs
        return detection_trainer(model, steps, learning_rate=options["learning_rate"])

    def first_plan(self, backbone: Backbone, pretrained: bool) -> Plan:
        photos = self.photos.split("train")
        return make_plan(photos, backbone.object_size, backbone.stride, pretrained)

    def steps(self, plan: Plan) -> int:
        return self.config.steps or math.ceil(plan.scenes / DEFAULT_EPOCHS / self.config.batch_size)

    def say_plan(self, info: ModelInfo) -> Plan:
        plan = Plan(**info["plan"])
        self.say(
            f"Photos are scaled by {plan.scale:.2f}, which makes a typical object "
            f"{plan.object_size:g} pixels wide for the {info['backbone']} backbone. The run has "
            f"{self.epochs} epoch(s) of {self.steps(plan)} steps, each on "
            f"{self.config.batch_size} scenes of {plan.tile} pixels."
        )
        return plan

    def batches(self, model: keras.Model) -> SceneBatches:
        config, info, photos = self.config, model_info(model), self.photos.split("train")
        plan, flip, turn = self.say_plan(info), config.flip, config.turn
        if self._boxes == "whole":
            # Such images are often characters, which mirroring or turning would change.
            flip, turn = bool(flip), bool(turn)
        self._batches = scene_batches(
            photos,
            plan,
            _poses_for(photos, self.class_names, flip, turn, self.say),
            channels=info["input_shape"][2],
            batch_size=config.batch_size,
            steps=self.steps(plan),
            seed=config.seed,
            turns=info["turns"],
        )
        return self._batches

    def plain_copy(self, model: keras.Model) -> keras.Model:
        return float32_copy(with_scores(model))

    def callbacks(self, copy: keras.Model) -> list[keras.callbacks.Callback]:
        photos = self.photos.splits.get("validation")
        return [_BoxEvaluation(copy, evenly_spread(photos, _PHOTOS_WATCHED))] if photos else []

    def score(self, copy: keras.Model) -> dict[str, Any]:
        detector, split = Detector(copy), self.photos.scored_split
        self._card: Scorecard | None = None
        if photos := self.photos.splits.get("validation"):
            self.say("Choosing the threshold on the validation split.")
            most = len(photos) if split == "validation" else _MOST_PHOTOS_TO_CALIBRATE
            self._card = score_photos(detector, evenly_spread(photos, most))
            set_threshold(copy, self._card.best_threshold())
        if "test" in self.photos.splits:
            self.say("Scoring on the test split.")
            self._card = score_photos(detector, self.photos.split("test"))
        if self._card is None:
            return {"split": None}
        figures = self._card.figures(model_info(copy)["threshold"])
        return {"split": split, "model_labelled": self._boxes != "given", **figures}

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


def _poses_for(
    photos: Sequence[Photo],
    names: list[str],
    flip: bool | None,
    turn: bool | None,
    say: Callable[[str], None] = lambda _: None,
) -> Poses:
    if flip is None or turn is None:
        flip, turn = safe_poses(*boxed_objects(photos), names, flip, turn, say)
    return choose_poses(photos, flip, turn)


def warn_of_untrained_classes(absent: list[str]) -> None:
    if absent:
        warnings.warn(
            f"No training photo shows these classes, so they will not be found:{listing(absent)}",
            stacklevel=2,
        )
