"""The trained models that ship with the package: `ps` classifiers, and detectors.

Each is an `.npz` of weights and description, since older Keras cannot open a newer `.keras` file.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_pscaps.errors import InputError, check_choice
from keras_pscaps.layers import PixelNormalization
from keras_pscaps.models.info import model_info
from keras_pscaps.presets import TASKS

_FOLDER = Path(__file__).parents[1] / "assets" / "pretrained"
_FOLDERS = {"classify": _FOLDER, "detect": _FOLDER / "detectors"}


def list_pretrained(task: str = "classify") -> list[str]:
    """The data sets for which there are pretrained weights, or with `"detect"` the detectors."""
    check_choice("task", task, TASKS)
    return sorted(path.stem for path in _FOLDERS[task].glob("*.npz"))


def weights_by_name(model: keras.Model) -> dict[str, keras.Variable]:
    """Without the learnt range of pixels, since shipped models are trained on 0 to 255."""
    layers = (layer for layer in model.layers if not isinstance(layer, PixelNormalization))
    return {f"{layer.name}/{w.name}": w for layer in layers for w in layer.weights}


def assign_by_name(model: keras.Model, arrays: Mapping[str, np.ndarray]) -> None:
    for name, weight in weights_by_name(model).items():
        weight.assign(arrays[name])


def read_pretrained(head: str, dataset: str | None) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Returns the model's `model_info`, and its weights by name."""
    if head != "ps" or dataset not in list_pretrained():
        raise InputError(
            f"There are no pretrained weights for head {head!r} on {dataset!r}. They exist for "
            f"head 'ps' on: {', '.join(list_pretrained())}."
        )
    return read_shipped(str(dataset), "classify")


def read_shipped(name: str, task: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    with np.load(_FOLDERS[task] / f"{name}.npz") as archive:
        weights = dict(archive)
    return json.loads(weights.pop("info").item()), weights


def write_pretrained(model: keras.Model, name: str | None = None) -> Path:
    """A classifier takes its data set's name."""
    info = model_info(model)
    arrays = {key: weight.numpy() for key, weight in weights_by_name(model).items()}
    path = _FOLDERS["detect" if "plan" in info else "classify"] / f"{name or info['dataset']}.npz"
    np.savez_compressed(path, info=json.dumps(info), **arrays)
    return path
