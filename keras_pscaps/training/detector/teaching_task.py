"""What a run does to teach a finished detector more, while it rehearses what that one knew."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from keras_pscaps.cutouts.bank import NOT, Bank
from keras_pscaps.cutouts.filling import Single
from keras_pscaps.data.box_data import BoxData, Photo, counted_labels
from keras_pscaps.data.split import evenly_spread
from keras_pscaps.detection.crops import class_folder
from keras_pscaps.errors import InputError, check_choice, listing
from keras_pscaps.files import PathLike
from keras_pscaps.models.backbones import Backbone
from keras_pscaps.models.info import ModelInfo, model_info, update_info
from keras_pscaps.scenes.anywhere import Piece
from keras_pscaps.scenes.batches import SceneBatches
from keras_pscaps.scenes.plan import Plan
from keras_pscaps.training.config import TrainConfig
from keras_pscaps.training.detector.box_task import warn_of_untrained_classes
from keras_pscaps.training.detector.corrections import with_few_unmoved_crops
from keras_pscaps.training.detector.cut_out_task import CutOutTask
from keras_pscaps.training.detector.look_alikes import look_alikes
from keras_pscaps.training.detector.photo_sources import Source, load_source
from keras_pscaps.training.run_folder import RunFolder

_MOST_BOXED_PHOTOS, _CUT_OUTS_FOR_A_CLASS = 200, 12
# For things that resemble no known class, and for those that are wholly taken for one.
_STEPS, _HASTE = (120, 180), (1, 2)
# At a gentler rate, a new class still takes other things for its own when the steps run out.
# But a high rate forgets old classes that are many, or that were learnt from real scenes.
_OLD_CLASSES, _HASTE_FOR_A_NEW_CLASS = (4, 12), (2.5, 1)
_FEWEST_STEPS_FOR_A_PLACE = 300
# What is no object is known already, so most scenes can be spent on telling new objects apart.
_CLEAR_SCENES = 0.7
_KEPT_FROM_PHOTOS, _KEPT_FROM_OWN_LABELS = 0.7, 0.5
_WORTH_SAYING = 0.5


def taught_run(model: PathLike | None) -> RunFolder:
    if (folder := RunFolder.of_model(model or "")) is None:
        raise InputError(
            f"{model} is not a run folder. Teaching rehearses the old classes from the cut-outs "
            "that a run keeps, so give the run that this model came from. To keep only what the "
            "network has learnt, and lose its classes, use `train --from`."
        )
    return folder


class TeachingTask(CutOutTask):
    def __init__(
        self,
        config: TrainConfig,
        folder: RunFolder,
        known: keras.Model | None,
        say: Callable[[str], None],
        is_resumed: bool,
    ) -> None:
        assert known
        self._is_resumed = is_resumed
        self._settings: dict[str, Any] = {}
        self._old, self._model = model_info(known), known
        source = load_source(config, is_whole=False) if config.data else None
        super().__init__(source or Source(BoxData([], {}), "given"), config, folder, known, say)

    def load(self) -> None:
        old, forgotten = self._old["class_names"], self.config.forget or ()
        for name in () if self._is_resumed else forgotten:
            check_choice("class to forget", name, old)
        # A crop's folder spells out the characters that a folder's name cannot hold.
        by_folder = {class_folder(name): name for name in old}
        names = [by_folder.get(name, name) for name in self.data.class_names]
        self.data = replace(self.data, class_names=names)
        if both := [name for name in forgotten if name in names]:
            raise InputError(f"These classes are both taught and forgotten:{listing(both)}")
        super().load()
        if not self.class_names:
            raise InputError("Forgetting these classes would leave none. Keep at least one.")

    @property
    def class_names(self) -> list[str]:
        every = dict.fromkeys([*self._old["class_names"], *self.data.class_names])
        return [name for name in every if name not in (NOT, *(self.config.forget or ()))]

    def first_model(self) -> keras.Model:
        self.haste, old = self._by_likeness(_HASTE), self._old["class_names"]
        if set(self.class_names) - set(old) and Plan(**self._old["plan"]).anywhere:
            self.haste *= float(np.interp(len(old), _OLD_CLASSES, _HASTE_FOR_A_NEW_CLASS))
        update_info(model := super().first_model(), **self._settings)
        return model

    def complete_data(self, model: keras.Model) -> bool:
        """The cut-outs decide how long the teaching is, so its first model is made again."""
        super().complete_data(model)
        return True

    def batches(self, model: keras.Model) -> SceneBatches:
        self._trainer, self._weights_before = model, model.get_weights()
        return super().batches(model)

    def after_epoch(self, epoch: int, copy: keras.Model) -> None:
        if (kept := model_info(copy).get("kept_share", 1)) < 1:
            pairs = zip(self._weights_before, copy.get_weights(), strict=True)
            self._weights_before = [before + kept * (after - before) for before, after in pairs]
            for model in (self._trainer, copy):
                model.set_weights(self._weights_before)

    def steps(self, plan: Plan) -> int:
        fewest = _FEWEST_STEPS_FOR_A_PLACE if self.config.unlabelled else 0
        return self.config.steps or max(fewest, round(self._by_likeness(_STEPS)))

    def _by_likeness(self, ends: tuple[float, float]) -> float:
        facts = self._old if self._is_resumed else self._settings
        return float(np.interp(max(facts.get("look_alikes", [0])) ** 2, (0, 1), ends))

    def first_plan(self, backbone: Backbone, pretrained: bool) -> Plan:
        return Plan(**self._old["plan"])

    def settings(self, info: ModelInfo) -> dict[str, Any]:
        """A new class may forbid mirroring or turning. What the old classes forbade stays so."""
        recipe, old = self.recipe(info)["scenes"], self._old.get("scenes", {})
        for name, asked in (("flip", self.config.flip), ("turned", self.config.turn)):
            if name in old and asked is None:
                recipe[name] = min(recipe[name], old[name])
        poses = {name: recipe[name] for name in ("flip", "turned")}
        pieces = self._held.new_pieces(Plan(**info["plan"]))
        self._settings = {
            "scenes": recipe | old | poses | {"clear": _CLEAR_SCENES if pieces else 0},
            "lesson": self.lesson,
            "look_alikes": self._look_alikes(pieces),
            "kept_share": self._kept_share(),
        }
        return self._settings

    def _kept_share(self) -> float:
        """How much of each epoch's change the model keeps. A new class needs all of it.

        Less costs a little of the gain, but undoes most of the harm from few or wrong labels.
        """
        if self.class_names != self._old["class_names"]:
            return 1
        has_only_own_labels = self.config.unlabelled and not self.config.data
        return _KEPT_FROM_OWN_LABELS if has_only_own_labels else _KEPT_FROM_PHOTOS

    def _look_alikes(self, pieces: list[Piece]) -> list[float]:
        alike = look_alikes(self._model, pieces, self.class_names)
        if max(alike) > _WORTH_SAYING:
            name = self.class_names[np.argmax(alike)]
            self.say(f"The new things look like {name}, so the two are rehearsed side by side.")
        return alike

    def fill_bank(self) -> list[Single]:
        if not self._is_resumed:
            self._inherit(taught_run(self.config.from_model))
        # A resumed run's model is its own, and has this lesson's number already.
        self.lesson = self.filler.lesson = self._old.get("lesson", 0) + (not self._is_resumed)
        singles = self._add(with_few_unmoved_crops(self.data_as_photos(), self.say), self._boxes)
        if self._unlabelled and not self._is_resumed:
            self.label_photos(self._model)
        self._unlabelled = []
        return singles

    def shown_classes(self, singles: list[Single]) -> list[str]:
        """Photos with boxes often come with a list that names a class which none of them shows."""
        shown = {name for entry in self.bank.entries.values() for name in entry.names}
        shown |= {single.name for single in singles}
        unnamed = [name for name in self.class_names if name not in shown]
        shown |= {one.name for one in self.bank.cut_outs(unnamed)}
        warn_of_untrained_classes(absent := [x for x in self.class_names if x not in shown])
        return [name for name in self.class_names if name in shown] or absent

    def _inherit(self, run: RunFolder) -> None:
        if "scenes" in self._old:
            if not self.bank.index.exists():
                self.bank.copy_from(Bank(run.path))
                self.bank.reconsider(self.config.forget or (), self.class_names)
            return
        config = run.read_config()
        self.say(f"{run.path} keeps no cut-outs, so they are made from its photos.")
        try:
            data, kind = load_source(config, is_whole=False)
        except (InputError, OSError) as error:
            raise InputError(
                f"{run.path} keeps no cut-outs, so teaching needs the photos that it learnt "
                f"from. Put them back at {config.data}, or train a new detector. {error}"
            ) from error
        task = CutOutTask(Source(data, kind), config, self.folder, None, self.say)
        self._add(task.data_as_photos(), kind)

    def _add(self, data: BoxData, kind: str) -> list[Single]:
        if kind != "given":
            forgotten = self.config.forget or ()
            singles = [single for single in self.singles(data) if single.name not in forgotten]
            self.filler.add_singles(singles)
            return singles
        names = [name if name in self.class_names else None for name in data.class_names]
        photos = [
            (
                p.file,
                p.boxes,
                [names[k] if ok else None for k, ok in zip(p.labels, p.counted, strict=True)],
            )
            for p in _sample_of_every_class(data.splits.get("train", []))
        ]
        self.filler.add_boxed(photos, "boxed", _CUT_OUTS_FOR_A_CLASS)
        return []


def _sample_of_every_class(photos: list[Photo]) -> list[Photo]:
    sample = evenly_spread(photos, _MOST_BOXED_PHOTOS)
    for missed in sorted(counted_labels(photos) - counted_labels(sample)):
        sample += [p for p in photos if missed in p.labels[p.counted]][:_CUT_OUTS_FOR_A_CLASS]
    return sample
