"""What a run does to train a detector on photos of single things: cut them out, and paste them."""

from dataclasses import asdict, replace
from typing import Any

import keras
import numpy as np
from PIL import Image

from keras_pscaps.cutouts.bank import NOT, Bank
from keras_pscaps.cutouts.filling import Filler, Single
from keras_pscaps.data.box_data import BoxData
from keras_pscaps.data.load import load_dataset
from keras_pscaps.detection.detector import Detector
from keras_pscaps.errors import InputError
from keras_pscaps.evaluation.detection import Scorecard, score_photos
from keras_pscaps.models.backbones import Backbone
from keras_pscaps.models.heads import HEADS
from keras_pscaps.models.info import ModelInfo, model_info, set_threshold, update_info
from keras_pscaps.scenes.batches import SceneBatches
from keras_pscaps.scenes.plan import Plan
from keras_pscaps.scenes.posing import safe_poses, thumbnail
from keras_pscaps.scenes.recipe import SceneRecipe
from keras_pscaps.scenes.transforms import Transform, Upright
from keras_pscaps.training.detector import bank_review
from keras_pscaps.training.detector.bank_scenes import BankScenes, first_plan
from keras_pscaps.training.detector.box_task import LIGHT_NETWORK, DetectionTask
from keras_pscaps.training.detector.made_scores import score_made_scenes
from keras_pscaps.training.detector.unboxed import usable_rows
from keras_pscaps.training.detector.unlabelled import add_unlabelled, unlabelled_files

# Cutting an object out takes about a second, so a run takes only so many photos.
_MOST_PHOTOS, _PHOTOS_FOR_A_CLASS, _MOST_FOR_MANY_CLASSES = 400, 8, 2000
_MOST_OBJECTS_IN_A_SCENE = 32
# Frozen features help a few classes in a new place, but cost accuracy where there are many.
_MOST_CLASSES_FOR_A_TWIN = 4
_UNMEASURED_THRESHOLD = 0.5
# Such a run is short, so more of it must go to telling the classes apart.
_CLEAR_IF_SMALL = 0.5
# By this share of its epochs, a model labels photos well and has time to learn from them.
_LABELLING_TIME = 0.6


class CutOutTask(DetectionTask):
    lesson = 0
    usual_batch_size = 4
    cells_if_small = 8

    def usual_network(self) -> tuple[str, str]:
        if self.config.size == "small" or len(self.class_names) > _MOST_CLASSES_FOR_A_TWIN:
            return LIGHT_NETWORK
        return "votes", "mobilenet_twin"

    def load(self) -> None:
        super().load()
        config = self.config
        SceneRecipe.of(config.scene_recipe or {})
        self._unlabelled = unlabelled_files(config)
        self._scenes = self._load_scenes() if config.scenes else None

    def _load_scenes(self) -> BoxData:
        data = load_dataset(self.config.scenes or "", task="detect", test_split=1.0)
        if not isinstance(data, BoxData):
            raise InputError(
                f"--scenes (`scenes`) takes photos with boxes, and {self.config.scenes} has none."
            )
        return data.relabelled(self.class_names)

    @property
    def class_names(self) -> list[str]:
        return [name for name in self.data.class_names if name != NOT]

    def first_plan(self, backbone: Backbone, pretrained: bool) -> Plan:
        return first_plan(backbone.object_size, len(self.class_names), self.config.size == "small")

    def complete_data(self, model: keras.Model) -> bool:
        info, self.bank = model_info(model), Bank(self.folder.path)
        # A run that needs no download for its backbone needs none for this.
        is_online = info["pretrained_layers"] and self.config.backbone_weights in (None, "imagenet")
        weights = str(self.config.cutout_weights or ("download" if is_online else "none"))
        self.filler = Filler(self.bank, weights, self.lesson, info.get("white_level"), self.say)
        singles = self.fill_bank()
        folders = [self.config.data, self.config.backgrounds, self.folder.path]
        bank_review.show(self.bank, singles, self.class_names, self.folder, folders, self.say)
        bank_review.check_classes(self.bank, self.shown_classes(singles), self.lesson)
        self._held = BankScenes(self.bank, self.class_names)
        if "scenes" not in info:
            update_info(model, **self.settings(info))
        return False

    def fill_bank(self) -> list[Single]:
        """Returns the photos of this run. A replaced run's other photos leave the bank."""
        singles = self.singles(self.data_as_photos())
        wanted = {single.key() for single in [*singles, *self._unlabelled]}
        for key in self.bank.entries.keys() - wanted:
            self.bank.remove(key)
        self.filler.add_singles(singles)
        return singles

    def shown_classes(self, singles: list[Single]) -> list[str]:
        """Those that must have a cut-out."""
        return self.class_names

    def singles(self, data: BoxData) -> list[Single]:
        most = min(
            max(_MOST_PHOTOS, _PHOTOS_FOR_A_CLASS * data.num_classes), _MOST_FOR_MANY_CLASSES
        )
        names: list[str | None] = [*data.class_names, None]
        singles = []
        for split, photos in data.splits.items():
            labels = np.array([photo.labels[0] if len(photo.labels) else -1 for photo in photos])
            rows = usable_rows(labels, split, (most, most // 8), self.say)
            singles += [Single(photos[i].file, names[labels[i]], split != "train") for i in rows]
        return singles

    def settings(self, info: ModelInfo) -> dict[str, Any]:
        """What the model records once the cut-outs are known, so that a resumed run keeps it."""
        plan = asdict(self._held.measured(Plan(**info["plan"])))
        return {"plan": plan, "lesson": int(bool(self._unlabelled)), **self.recipe(info)}

    def recipe(self, info: ModelInfo) -> dict[str, Any]:
        shown = [(one.name, x) for one, x in self._held.cut_outs if one.name != NOT]
        flip, turn = safe_poses(
            [thumbnail(Image.fromarray(pixels)) for _, pixels in shown],
            np.array([self._held.labels[name] for name, _ in shown]),
            self.class_names,
            self.config.flip,
            False if info["turns"] else self.config.turn,
            self.say,
        )
        changes = {} if flip is None else {"flip": float(flip)}
        changes |= {"clear": _CLEAR_IF_SMALL} if self.config.size == "small" else {}
        changes |= {"turned": 0.0} if turn is False else {}
        return {"scenes": asdict(SceneRecipe.of(changes | (self.config.scene_recipe or {})))}

    def batches(self, model: keras.Model) -> SceneBatches:
        info = model_info(model)
        plan = self.say_plan(info)
        self._transforms = self._transforms_for(info)
        self._batches = SceneBatches(
            self._transforms,
            (plan.tile, plan.tile, info["input_shape"][2]),
            _MOST_OBJECTS_IN_A_SCENE,
            self.config.batch_size,
            self.steps(plan),
            self.config.seed,
        )
        return self._batches

    def _transforms_for(self, info: ModelInfo, held_out: bool = False) -> list[Transform]:
        plan, recipe = Plan(**info["plan"]), SceneRecipe(**info["scenes"])
        # The threshold must suit ordinary scenes.
        recipe = replace(recipe, clear=0) if held_out else recipe
        seed = self.config.seed + held_out
        look_alikes = () if held_out else info.get("look_alikes", ())
        transforms = self._held.transforms(plan, recipe, seed, held_out, look_alikes)
        if info["turns"] and not held_out:
            transforms.insert(-1, Upright(180 / info["turns"]))
        return transforms

    def callbacks(self, copy: keras.Model) -> list[keras.callbacks.Callback]:
        return []

    def after_epoch(self, epoch: int, copy: keras.Model) -> None:
        if self._unlabelled and epoch + 1 == max(1, int(_LABELLING_TIME * self.epochs)):
            self.label_photos(copy)
            self._held = BankScenes(self.bank, self.class_names)
            self._transforms[:] = self._transforms_for(model_info(copy))

    def label_photos(self, model: keras.Model) -> None:
        self.filler.lesson = self.lesson or 1
        add_unlabelled(self.filler, Detector(model), self._unlabelled, self.say)

    def score(self, copy: keras.Model) -> dict[str, Any]:
        info, detector = model_info(copy), Detector(copy)
        self._card: Scorecard | None = None
        facts: dict[str, Any] = {"split": "validation", "model_labelled": not self._scenes}
        if self._scenes:
            self.say(f"Choosing the threshold on {self.config.scenes}.")
            photos = [photo for own in self._scenes.splits.values() for photo in own]
            self._card = score_photos(detector, photos)
        elif transforms := self._transforms_for(info, held_out=True):
            self.say("Choosing the threshold on made scenes of held-out objects.")
            scenes = replace(self._batches, transforms=transforms)
            self._card = score_made_scenes(detector, scenes, self.folder.made_photos)
            facts["made_from"] = self._held.count_held_out()
        if self._card is None:
            set_threshold(copy, _UNMEASURED_THRESHOLD)
            return {"split": None}
        set_threshold(copy, self._threshold(self._card, info))
        return facts | self._card.figures(model_info(copy)["threshold"])

    def _threshold(self, card: Scorecard, info: ModelInfo) -> float:
        if self._scenes:
            return card.best_threshold()
        return card.threshold_for_votes() if HEADS[info["head"]].votes else card.wary_threshold()
