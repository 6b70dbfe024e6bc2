"""Choosing how a detector's run learns: from boxes, from cut-outs, or from an earlier run."""

import warnings
from collections.abc import Callable

import keras

from keras_pscaps.errors import InputError, listing
from keras_pscaps.models.info import model_info
from keras_pscaps.training.config import TrainConfig
from keras_pscaps.training.detector.box_task import DetectionTask
from keras_pscaps.training.detector.cut_out_task import CutOutTask
from keras_pscaps.training.detector.photo_sources import load_source
from keras_pscaps.training.detector.teaching_task import TeachingTask
from keras_pscaps.training.run_folder import RunFolder


def detection_task(
    config: TrainConfig,
    folder: RunFolder,
    known: keras.Model | None,
    say: Callable[[str], None],
    is_resumed: bool,
) -> DetectionTask:
    if config.forget is not None:
        return TeachingTask(config, folder, known, say, is_resumed)
    info = model_info(known) if known else {}
    on_boxes = is_resumed and not info["plan"].get("anywhere")
    source = load_source(config, not folder.labelling.exists() if on_boxes else None)
    if source.boxes != "given" and config.strategy == "multi-worker":
        raise InputError(
            "Several workers need data with boxes. Start a run without --strategy, and give "
            "its found_boxes.json as --data."
        )
    kind = CutOutTask if source.boxes == "to find" and not on_boxes else DetectionTask
    task = kind(source, config, folder, known, say)
    if kind is DetectionTask:
        _check_no_cut_out_options(config)
    if "plan" in info and (lost := [n for n in info["class_names"] if n not in task.class_names]):
        warnings.warn(
            "The new detector will not know these classes, since the data lacks them. To keep "
            f"them, use `keras-pscaps teach` in place of --from.{listing(lost)}",
            stacklevel=2,
        )
    return task


def _check_no_cut_out_options(config: TrainConfig) -> None:
    for name in ("unlabelled", "scenes", "scene_recipe"):
        if getattr(config, name):
            raise InputError(
                f"--{name} (`{name}`) is for a detector that learns from cut-outs, and this data "
                "has its boxes already. Leave it out. `teach` takes it once the run is finished."
            )
