"""Keeps a model's class names in step with a data set from `image_dataset_from_directory`."""

from functools import partial
from typing import Any

import keras

from keras_pscaps.errors import InputError
from keras_pscaps.models.info import model_info, update_info


def class_names_of(dataset: Any) -> list[str] | None:
    """The folders in the order of their labels, even after `map`, `cache` or `prefetch`."""
    while dataset is not None and not hasattr(dataset, "class_names"):
        dataset = getattr(dataset, "_input_dataset", None)
    names = getattr(dataset, "class_names", None)
    return [*map(str, names)] if names else None


def follow_class_order(model: keras.Model, is_trained: bool) -> None:
    """Makes the model's `fit` take on a data set's class names, or refuse an order that clashes."""
    for name in ("fit", "evaluate"):
        setattr(model, name, partial(_checked, model, name, is_trained))


def _checked(
    model: keras.Model, method: str, is_trained: bool, x: Any = None, *args: Any, **kwargs: Any
) -> Any:
    if given := class_names_of(x):
        own = model_info(model)["class_names"]
        if {*given} != {*own} and sorted(given) == sorted(map(str, range(len(own)))):
            given = [own[int(number)] for number in given]  # the folders are the classes' numbers
        is_trained = is_trained or bool(int(getattr(model.optimizer, "iterations", 0)))
        is_reordered = {*given} <= {*own} and given != own[: len(given)]
        if is_reordered and (is_trained or len(given) < len(own)):
            raise InputError(
                f"This data set numbers its classes as {given[:20]}, and the model as {own[:20]}. "
                "Make a folder for each of the model's classes, and pass their names in the "
                "model's order as `class_names` to `image_dataset_from_directory`."
            )
        if method == "fit" and len(given) == len(own):
            update_info(model, class_names=given)
    return getattr(type(model), method)(model, x, *args, **kwargs)
