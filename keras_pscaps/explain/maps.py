"""Maps at the images' size, as NumPy arrays."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_pscaps.backends import Tensor
from keras_pscaps.errors import InputError
from keras_pscaps.explain.explainer import (
    Explainer,
    enlarge,
    enlarge_to_unit_range,
    has_couplings,
    require_upright,
)
from keras_pscaps.explain.inside import position_weights
from keras_pscaps.inference import Runner, model_images
from keras_pscaps.models.info import info_or_defaults
from keras_pscaps.models.parts import check_model, takes_images
from keras_pscaps.models.tracing import inner_layers, trace


def map_runner(
    model: keras.Model, *wanted: str, grad_cam: bool = False, live: bool = False
) -> Runner:
    """Gives `scores` and the wanted ones of `heatmap` and `class_maps`, from one forward pass."""
    explainer = Explainer(model, grad_cam)
    finishers = {"heatmap": enlarge_to_unit_range, "class_maps": enlarge}

    def run(images: Tensor) -> dict[str, Tensor]:
        small = explainer(images)
        return {"scores": small["scores"], **{k: finishers[k](small[k], images) for k in wanted}}

    return Runner(model, run, live)


def probam(model: keras.Model, images: Any) -> np.ndarray:
    """The paper's probability-guided activation map, (B, H, W) in [0, 1].

    Under uniform routing every position has the same couplings, and the map is all zero.
    For a model of sequences, sets or volumes, it is a weight for each position of the features.
    """
    if not takes_images(model, np.ndim(images)):
        return position_weights(model, images)
    check_model(model)
    if not has_couplings(model):
        raise InputError(
            f"ProbAM needs capsule layers in a row on a feature map, and {model.name!r} has none. "
            "Use `grad_cam` or `class_maps`, which work for every model."
        )
    return map_runner(model, "heatmap")(model_images(model, images))["heatmap"]


def class_maps(model: keras.Model, images: Any) -> np.ndarray:
    """What each place adds to each class: (B, H, W, classes), from zero up, on one scale.

    For a head without capsules these are each class's Grad-CAM.
    """
    return map_runner(model, "class_maps")(model_images(model, images))["class_maps"]


def grad_cam(model: keras.Model, images: Any, target: int | str | None = None) -> np.ndarray:
    """Grad-CAM, (B, H, W) in [0, 1], for each image's top class or for a class's number or name."""
    images = model_images(model, images)
    if target is None:
        return map_runner(model, "heatmap", grad_cam=True)(images)["heatmap"]
    names = info_or_defaults(model)["class_names"]
    if target not in (*names, *range(len(names))):
        raise InputError(f"Unknown class {target!r}. Give a class's number, or one of: {names}.")
    index = names.index(target) if isinstance(target, str) else target
    explainer = Explainer(model, grad_cam=True)
    return Runner(
        model, lambda x: enlarge_to_unit_range(explainer(x)["class_maps"][..., index], x)
    )(images)


def first_layer_map(model: keras.Model, images: Any) -> np.ndarray:
    """The first convolution's output, summed over channels: (B, H, W) in [0, 1]."""
    check_model(model)
    require_upright(model, "The first layer's map")
    if not any(isinstance(layer, keras.layers.Conv2D) for layer in inner_layers(model)):
        raise InputError(f"{model.name!r} has no Conv2D layer to show. Use `class_maps` instead.")

    def summed(x: Tensor) -> Tensor:
        stem = next(s for s in trace(model, x)[1] if isinstance(s.layer, keras.layers.Conv2D))
        return enlarge_to_unit_range(ops.sum(stem.outputs, axis=-1), x)

    runner = Runner(model, summed)
    return runner(model_images(model, images))
