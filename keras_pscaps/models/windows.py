"""A window model's maps, and its twin that trains on boxes."""

import keras

from keras_pscaps.errors import InputError
from keras_pscaps.layers import BestWindow
from keras_pscaps.losses import WindowLoss
from keras_pscaps.models.compiling import compile_model
from keras_pscaps.models.heads import SCORES
from keras_pscaps.models.info import model_info
from keras_pscaps.models.parts import check_model
from keras_pscaps.recipes import Recipe


def is_detector(model: keras.Model) -> bool:
    return isinstance(model.layers[-1], BestWindow)


def window_maps(model: keras.Model) -> keras.Model:
    """The same layers, mapping images to every window's scores and box: (B, h, w, classes + 4)."""
    check_model(model)
    if not is_detector(model):
        raise InputError(
            f"The model {model.name!r} is a classifier, and has no windows to detect with. Use "
            "`predict --locate` (`locate`), which finds each class once, or train a detector "
            "with `keras-pscaps train --task detect`."
        )
    return keras.Model(model.inputs[0], model.layers[-1].input, name=model.name)


def with_scores(maps: keras.Model) -> keras.Model:
    """The inverse of `window_maps`."""
    return keras.Model(maps.inputs[0], BestWindow(name=SCORES)(maps.outputs[0]), name=maps.name)


def detection_trainer(
    model: keras.Model,
    total_steps: int | None = None,
    *,
    learning_rate: float | None = None,
    jit_compile: bool | str = "auto",
    steps_per_execution: int | None = None,
) -> keras.Model:
    """A compiled twin of a window model, whose `fit` takes images and their boxes.

    It shares the model's weights, so fitting it trains the model. `detection_batches` gives the
    batches. The other arguments are those of `build_model`.
    """
    trainer, info = window_maps(model), model_info(model)
    # Pretrained features tell like classes apart from the start.
    loss = WindowLoss(**info["grid"], class_weight=0.0 if info["pretrained_layers"] else 1.0)
    recipe = Recipe(**info["recipe"])
    compile_model(
        trainer, recipe, total_steps, learning_rate, jit_compile, steps_per_execution, loss
    )
    return trainer
