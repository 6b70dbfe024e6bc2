"""A window model's maps, and its twin that trains on boxes."""

import operator
from typing import Any

import keras

from keras_pscaps.backends import Tensor
from keras_pscaps.errors import InputError
from keras_pscaps.layers import Agreement, BestTurn, BestWindow, TurnedCopies
from keras_pscaps.models.compiling import compile_model
from keras_pscaps.models.heads import HEADS
from keras_pscaps.models.info import ModelInfo, model_info
from keras_pscaps.models.parts import check_model, find_layers, replay
from keras_pscaps.recipes import Recipe
from keras_pscaps.window_losses import VoteLoss, WindowLoss

# The floor under a target's deviation rises by this share of what the smallest class lacks in size.
# A floor where no class is small would give false finds on corners.
_FLOOR_FOR_A_SHORTFALL = 1 / 6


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


def windows_and_angles(model: keras.Model) -> keras.Model:
    """As `window_maps`, with each window's angle too. It is 0 where the model knows none."""
    maps, turns = window_maps(model), find_layers(model, BestTurn)
    angles = turns[0].output[1] if turns else 0 * maps.outputs[0][..., 0]
    return keras.Model(maps.inputs[0], [maps.outputs[0], angles], name=model.name)


def upright_maps(model: keras.Model) -> keras.Model:
    """As `window_maps`, but as training sees them: of the image as it stands, before agreement."""
    maps = window_maps(model)
    if not find_layers(maps, BestTurn) and not find_layers(maps, Agreement):
        return maps

    def call(layer: Any, inputs: Tensor, **kwargs: Any) -> Tensor:
        if isinstance(layer, TurnedCopies | BestTurn | Agreement):
            return inputs
        return layer(inputs, **kwargs)

    images = keras.Input(maps.inputs[0].shape[1:], name="images")
    return keras.Model(images, replay(maps, images, call), name=model.name)


def with_scores(maps: keras.Model) -> keras.Model:
    """The inverse of `upright_maps`. It shares the layers, so copy it before other use."""
    info, images = model_info(maps), keras.Input(maps.inputs[0].shape[1:], name="images")
    scores = HEADS[info["head"]].detecting(lambda x: replay(maps, x, operator.call), images, info)
    return keras.Model(images, scores, name=maps.name)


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
    batches. Call that first, so that the loss suits the sizes of the classes. The other arguments
    are those of `build_model`.
    """
    trainer, info = upright_maps(model), model_info(model)
    loss = VoteLoss(**info["grid"]) if HEADS[info["head"]].votes else _window_loss(info)
    recipe = Recipe(**info["recipe"])
    compile_model(
        trainer, recipe, total_steps, learning_rate, jit_compile, steps_per_execution, loss
    )
    return trainer


def _window_loss(info: ModelInfo) -> WindowLoss:
    grid, smallest = info["grid"], info.get("plan", {}).get("smallest_class", 1)
    return WindowLoss(
        **grid,
        # Pretrained features tell like classes apart from the start.
        class_weight=0.0 if info["pretrained_layers"] else 1.0,
        least_deviation=_FLOOR_FOR_A_SHORTFALL * (1 - smallest) * grid["object_size"],
    )
