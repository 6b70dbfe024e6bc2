"""The trained `ps` models that ship with the package.

Each is an `.npz` of weights and description, since older Keras cannot open a newer `.keras` file.
"""

import json
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_pscaps.errors import InputError
from keras_pscaps.models.info import model_info

_FOLDER = Path(__file__).parents[1] / "assets" / "pretrained"


def list_pretrained() -> list[str]:
    """The data sets for which there are pretrained weights."""
    return sorted(path.stem for path in _FOLDER.glob("*.npz"))


def weights_by_name(model: keras.Model) -> dict[str, keras.Variable]:
    return {f"{layer.name}/{w.name}": w for layer in model.layers for w in layer.weights}


def read_pretrained(head: str, dataset: str | None) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Returns the model's `model_info`, and its weights by name."""
    if head != "ps" or dataset not in list_pretrained():
        raise InputError(
            f"There are no pretrained weights for head {head!r} on {dataset!r}. They exist for "
            f"head 'ps' on: {', '.join(list_pretrained())}."
        )
    with np.load(_FOLDER / f"{dataset}.npz") as archive:
        weights = dict(archive)
    return json.loads(weights.pop("info").item()), weights


def write_pretrained(model: keras.Model) -> Path:
    info = model_info(model)
    arrays = {name: weight.numpy() for name, weight in weights_by_name(model).items()}
    path = _FOLDER / f"{info['dataset']}.npz"
    np.savez_compressed(path, info=json.dumps(info), **arrays)
    return path
