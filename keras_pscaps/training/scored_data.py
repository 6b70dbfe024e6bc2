"""The data on which a saved model may be scored."""

import os
import warnings
from pathlib import Path
from typing import Any

from keras_pscaps.data.box_data import BoxData
from keras_pscaps.data.load import load_dataset
from keras_pscaps.data.provenance import as_recorded, for_run, without_trained
from keras_pscaps.data.readers import boxed
from keras_pscaps.data.readers.image_files import IMAGE_SUFFIXES, find_files
from keras_pscaps.errors import InputError
from keras_pscaps.files import PathLike
from keras_pscaps.training.run_folder import RunFolder


def data_for(
    model: Any,
    model_source: PathLike,
    source: PathLike | None,
    data_dir: PathLike | None = None,
    skip_corrupt: bool = False,
    **splits: float,
) -> Any:
    """Loads `source`, which defaults to the data of the model's run or preset.

    `model` is a Keras model or its `model_info`, which needs no framework. If it belongs to a run,
    no image that it was trained on is left in another split.
    """
    info, folder = _info_of(model), RunFolder.of_model(model_source)
    config = folder.read_config() if folder else None
    is_own = config is not None and (source is None or _same_place(source, config.data))
    if config and is_own:
        source, data_dir = config.data, data_dir or config.data_dir
        skip_corrupt = skip_corrupt or config.skip_corrupt
        splits["validation_split"] = config.validation_split or 0
        if config.viewpoints is not None:
            splits["viewpoints"] = config.viewpoints
        if config.task == "detect":
            splits.setdefault("test_split", 0)
    source = source or info["dataset"]
    if source is None:
        raise InputError("This model does not name its data. Give --data.")
    options: dict[str, Any] = {"data_dir": data_dir, "skip_corrupt": skip_corrupt, **splits}
    if "plan" in info:
        data = load_dataset(source, task="detect", **{"test_split": 1.0, **options})
    else:
        height, width, channels = info["input_shape"]
        options |= {
            "image_size": (height, width),
            "channels": channels if channels in (1, 3) else None,
            "white_level": info.get("white_level"),
        }
        data = load_dataset(source, task="classify", **options)
    if "plan" in info and not isinstance(data, BoxData):
        raise InputError(
            f"{source} has no boxes to score a detector on. Give --data a folder of photos with "
            "COCO, Pascal VOC, YOLO or CVAT annotations."
        )
    if folder is None:
        return data
    recorded = folder.read_manifest()
    if recorded is None:
        if is_own:
            _check_unrecorded(data, folder)
        return data
    if is_own and splits.get("test_split") != 1:
        data = as_recorded(for_run(data, recorded), recorded)
        if getattr(data, "name", None) or not recorded.scores_a_copy:
            return data
    return without_trained(data, recorded.trained_on)


def photos_for(model: Any, model_source: PathLike, source: PathLike | None, *options: Any) -> Any:
    """As `data_for` for a detector, but photos without boxes give a list of their files."""
    folder = RunFolder.of_model(model_source)
    place = Path(source or (folder.read_config().data if folder else "")).expanduser()
    is_photo = place.suffix.lower() in IMAGE_SUFFIXES
    if is_photo or (place.is_dir() and not boxed.has_annotations(place)):
        return find_files(place)
    return data_for(model, model_source, source, *options)


def _info_of(model: Any) -> Any:
    if isinstance(model, dict):
        return model
    from keras_pscaps.models.info import model_info

    return model_info(model)


def _same_place(given: PathLike, stored: PathLike) -> bool:
    return str(given) == stored or (
        os.path.exists(given) and os.path.exists(stored) and os.path.samefile(given, stored)
    )


def _check_unrecorded(data: Any, folder: RunFolder) -> None:
    """A run of format 1 recorded only its labels, so a change can be told but not undone."""
    from keras_pscaps.training import setup

    if setup.fingerprint(data) == folder.read_header()["data_fingerprint"]:
        return
    problem = (
        f"The data has changed since {folder.path} was trained, and that run is from a release "
        "that did not record which images it was trained on."
    )
    if "test" in data.held_out:
        raise InputError(
            f"{problem} Restore the data, or score new images with --data FOLDER --split all."
        )
    warnings.warn(f"{problem} Make sure that none of them is in the test split.", stacklevel=2)
