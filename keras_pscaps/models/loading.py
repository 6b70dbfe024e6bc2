"""Saving models, and opening saved and pretrained ones."""

import zipfile
from pathlib import Path

import keras

from keras_pscaps.backends import check_channels_last
from keras_pscaps.errors import InputError
from keras_pscaps.files import PathLike, atomic_path
from keras_pscaps.interrupts import uninterrupted
from keras_pscaps.layers import PixelNormalization
from keras_pscaps.models.build import build_model
from keras_pscaps.models.class_order import follow_class_order
from keras_pscaps.models.info import update_info
from keras_pscaps.models.parts import all_layers, can_be_copied, find_layers
from keras_pscaps.models.precision import float32_copy
from keras_pscaps.models.pretrained import assign_by_name, list_pretrained, read_shipped
from keras_pscaps.recipes import Recipe

MODEL_FILE = "model.keras"
_DETECTOR_ARGUMENTS = ("head", "class_names", "input_shape", "mean", "std", "depth", "window")


def load_model(source: PathLike) -> keras.Model:
    """Opens a `.keras` file, a run folder or a pretrained model's name, for float32 inference.

    To go on training a file with its optimiser, use `keras.models.load_model`.
    """
    path = Path(source).expanduser()
    if (path / MODEL_FILE).is_file():
        path = path / MODEL_FILE
    elif (path / "saved_model.pb").exists():
        raise InputError(
            f"{path} is a SavedModel folder, which is for serving and cannot be opened as a Keras "
            f"model. Give the .keras file that it was exported from, such as {MODEL_FILE} in the "
            "run folder."
        )
    elif path.suffix in (".onnx", ".tflite"):
        raise InputError(
            f"{path} is an export, which only `Detector`, `detect`, `evaluate`, `track` and "
            "`serve` open, and only if it is a detector's. Give the .keras file or the run folder."
        )
    elif not path.is_file():
        if str(source) in list_pretrained():
            return build_model("ps", str(source), weights="pretrained", precision="float32")
        if str(source) in list_pretrained("detect"):
            return _pretrained_detector(str(source))
        names = ", ".join(list_pretrained() + list_pretrained("detect"))
        raise InputError(
            f"There is no model at {path}. Give a .keras file, a run folder that holds "
            f"{MODEL_FILE}, or a pretrained model: {names}."
        )
    model = open_keras_file(path, compile=False)
    is_mixed = any(layer.dtype_policy.name != "float32" for layer in all_layers(model))
    if is_mixed and can_be_copied(model):
        model = float32_copy(model)
    if find_layers(model, PixelNormalization):
        follow_class_order(model, is_trained=True)
    return model


def _pretrained_detector(name: str) -> keras.Model:
    info, trained = read_shipped(name, "detect")
    arguments = {key: info[key] for key in _DETECTOR_ARGUMENTS}
    arguments["any_angle"] = bool(info.get("turns"))
    model = build_model(**arguments, recipe=Recipe(**info["recipe"]), precision="float32")
    assign_by_name(model, trained)
    update_info(model, plan=info["plan"], threshold=info["threshold"])
    return model


def open_keras_file(path: Path, compile: bool) -> keras.Model:
    in_run = path.name == MODEL_FILE and (path.parent / "checkpoint.keras").exists()
    redo = " Or delete it, and `train --resume` writes it again from the checkpoint." * in_run
    if path.suffix != ".keras" or not zipfile.is_zipfile(path):
        raise InputError(
            f"{path} is not a whole .keras file. Give one saved by `model.save`.{redo}"
        )
    check_channels_last()
    try:
        return keras.models.load_model(path, compile=compile)
    except Exception as error:  # what Keras raises depends on which part of the file is damaged
        raise InputError(
            f"{path} could not be opened. It is damaged, or needs layers from another package or "
            f"a later keras_pscaps. Restore it, or upgrade.{redo} Keras said: {str(error)[:200]}"
        ) from error


def save_model(model: keras.Model, path: PathLike) -> None:
    """Like `model.save`, but a crash cannot leave part of a file."""
    if Path(path).suffix != ".keras":
        raise InputError(f"A model's file name must end in .keras. Received: {path}")
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder. Choose another name for the model's file.")
    # Keras's saving can swallow a Ctrl-C, or turn it into another error.
    with uninterrupted(), atomic_path(path) as draft:
        model.save(draft)
