"""What a new model takes from the configuration, and what from the model that it fine-tunes."""

from dataclasses import replace
from typing import Any

import keras
import numpy as np

from keras_pscaps.errors import InputError
from keras_pscaps.models.backbones.inherited import backbone_of
from keras_pscaps.models.info import model_info
from keras_pscaps.recipes import ARCHITECTURE_FIELDS, Recipe
from keras_pscaps.training.config import TrainConfig

_RATE_FACTOR = 0.3
# For each detector's last layer, the axis of its weights that runs over the classes.
_CLASS_AXES = {"votes_output": -1, "conv_window_output": -1, "ps_window_head": 0}


def model_options(
    config: TrainConfig,
    head: str,
    recipe: Recipe,
    source: keras.Model | None,
    backbone: str,
    haste: float = 1,
) -> dict[str, Any]:
    """Arguments for `build_model`. `backbone` is the default for a model trained from scratch.

    `haste` is a factor on the usual rate of fine-tuning.
    """
    known: dict[str, Any] = {**model_info(source)} if source else {}
    inherited = known if known.get("head") == head else {}
    routing = config.routing or inherited.get("routing")
    iterations = inherited.get("iterations") or 3
    options = {
        "backbone": config.backbone or backbone,
        "backbone_weights": config.backbone_weights or "imagenet",
        "depth": config.depth,
        "routing": routing,
        "iterations": iterations if config.iterations is None else config.iterations,
        "similarity": config.similarity or inherited.get("similarity") or "dot",
        "recipe": recipe,
        "learning_rate": config.learning_rate,
        "precision": config.precision,
    }
    if source is None:
        return options
    asked = {"backbone": config.backbone, "depth": config.depth}
    if config.backbone_weights or any(asked[key] not in (None, known[key]) for key in asked):
        raise InputError(
            "--from keeps that model's backbone. Leave out --backbone, --backbone-weights and "
            "--depth, or train from scratch."
        )
    if inherited:
        trained_by = Recipe(**known["recipe"])
        recipe = replace(
            recipe, **{name: getattr(trained_by, name) for name in ARCHITECTURE_FIELDS}
        )
    rate = recipe.head_rate(head, routing) * (recipe.peak_learning_rate or recipe.learning_rate)
    return options | {
        "backbone": "paper" if known["backbone"] == "paper" else backbone_of(source),
        "depth": known["depth"],
        "mean": known["mean"],
        "std": known["std"],
        "recipe": recipe,
        "learning_rate": config.learning_rate or haste * _RATE_FACTOR * rate,
    }


def copy_weights(source: keras.Model, target: keras.Model) -> None:
    """Copies every layer that both have. Of a detector's last, it copies the shared classes' rows.

    A classifier's last layer is copied only if the classes are the same.
    """
    old, new = (model_info(model)["class_names"] for model in (source, target))
    trained = {layer.name: layer.get_weights() for layer in source.layers if layer.weights}
    copied = 0
    for layer in target.layers:
        per_class = layer.name.endswith(("_head", "_output")) or layer.name == "decoder"
        weights = trained.get(layer.name, [])
        if layer.name in _CLASS_AXES and set(old) & set(new):
            weights = [_with_rows(x, old, new, _CLASS_AXES[layer.name]) for x in weights]
        elif per_class and old != new:
            continue
        if weights and [w.shape for w in weights] == [tuple(w.shape) for w in layer.weights]:
            layer.set_weights(weights)
            copied += bool(layer.trainable_weights)
    if not copied:
        raise InputError(f"{source.name!r} shares no layer with {target.name!r}. Leave out --head.")


def _with_rows(weight: np.ndarray, old: list[str], new: list[str], axis: int) -> np.ndarray:
    """A new class starts as the mean of the old ones."""
    rows = [old.index(name) if name in old else len(old) for name in new]
    return np.append(weight, weight.mean(axis, keepdims=True), axis).take(rows, axis)
