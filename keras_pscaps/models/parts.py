"""Finding the parts of any model, through nested models and without changing it."""

import operator
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import keras
import numpy as np

from keras_pscaps.backends import Shape, Tensor, check_channels_last
from keras_pscaps.errors import InputError

LayerT = TypeVar("LayerT")

_probed: "weakref.WeakKeyDictionary[keras.Model, tuple[list[Shape], list[Shape]]]"
_probed = weakref.WeakKeyDictionary()


def all_layers(model: keras.Model) -> Iterator[keras.Layer]:
    """Every layer that is not itself a model, in order."""
    for layer in model.layers:
        yield from all_layers(layer) if isinstance(layer, keras.Model) else [layer]


def find_layers(model: keras.Model, kind: type[LayerT]) -> list[LayerT]:
    return [layer for layer in all_layers(model) if isinstance(layer, kind)]


def is_graph(layer: Any) -> bool:
    """Whether Keras knows how this model's layers are joined, as it does not for a subclass."""
    return isinstance(layer, keras.Sequential | keras.Function)


def can_be_copied(model: keras.Model) -> bool:
    """Whether neither the model nor any model inside it is a subclass."""
    nested = (layer for layer in model.layers if isinstance(layer, keras.Model))
    return is_graph(model) and all(map(can_be_copied, nested))


def as_graph(model: keras.Model) -> keras.Model:
    """The model itself or, for a subclass, a Functional model that calls it."""
    if is_graph(model):
        return model
    images = keras.Input(image_shape(model), name="images")
    return keras.Model(images, model(images), name=model.name)


def check_is_model(model: Any) -> None:
    if not isinstance(model, keras.Model):
        raise InputError(
            "Expected a Keras model. Open a file, a run folder or a pretrained model's name with "
            f"`load_model` first. Received: {type(model).__name__}"
        )


def check_model(model: Any) -> None:
    """Says what a model lacks, unless it maps a batch of images to a score for each class."""
    check_channels_last()
    check_is_model(model)
    inputs, outputs = end_shapes(model)
    if [*map(len, inputs)] != [4] or [*map(len, outputs)] != [2]:
        raise InputError(
            f"{model.name!r} must map one batch of images (batch, height, width, channels) to one "
            "of scores (batch, classes). End a capsule network with `CapsuleLength`. "
            f"Received: a model from {inputs} to {outputs}"
        )


def takes_images(model: keras.Model, given_axes: int) -> bool:
    """As against sequences, sets or volumes. A model with no input yet is judged by its batch."""
    check_is_model(model)
    return (len(end_shapes(model)[0][0]) if has_input(model) else given_axes) == 4


def image_shape(model: keras.Model) -> Shape:
    """(height, width, channels), with None for the sides if it takes any size."""
    check_model(model)
    return end_shapes(model)[0][0][1:]


def count_classes(model: keras.Model) -> int:
    check_model(model)
    return end_shapes(model)[1][0][-1]


def called_shape(model: keras.Model) -> Shape | None:
    """The shape of the batch on which a subclass was first called."""
    shape = (model.get_build_config() or {}).get("input_shape")
    return tuple(shape) if isinstance(shape, list | tuple) else None


def has_input(model: keras.Model) -> bool:
    return bool(model.built if is_graph(model) else called_shape(model))


def end_shapes(model: keras.Model) -> tuple[list[Shape], list[Shape]]:
    """The shapes of its inputs and of its outputs."""
    if not has_input(model):
        raise InputError(
            f"{model.name!r} has no input yet. Call it once on a batch of images, or start it "
            "with `keras.Input(shape)`."
        )
    if is_graph(model):
        return [tuple(x.shape) for x in model.inputs], [tuple(x.shape) for x in model.outputs]
    if model not in _probed:
        _probed[model] = _probe(model, (called_shape(model) or ())[1:])
    return _probed[model]


def _probe(model: keras.Model, shape: Shape) -> tuple[list[Shape], list[Shape]]:
    """A subclass does not say what it takes and gives, so it is tried on blank images."""

    def outputs_for(*sizes: int | None) -> list[Shape]:
        blank = keras.ops.convert_to_tensor(np.zeros((2, *(n or 96 for n in sizes)), "float32"))
        return [tuple(x.shape) for x in keras.tree.flatten(model(blank, training=False))]

    if len(shape) != 3:
        return [(None, *shape)], []
    outputs = outputs_for(*shape)
    try:
        takes_any_size = (
            outputs_for(*(side and 2 * side for side in shape[:2]), shape[2]) == outputs
        )
    except Exception:  # each backend has its own error for shapes that do not fit
        takes_any_size = False
    sides = (None, None) if takes_any_size else shape[:2]
    return [(None, *sides, shape[2])], [(None, *each[1:]) for each in outputs]


def replay(
    model: keras.Model,
    images: Tensor,
    call: Callable[..., Tensor],
    into_nested: bool = True,
    training: bool | None = None,
) -> Tensor:
    """Runs a graph with `call(layer, *args, **kwargs)` in place of each layer.

    `training` reaches every layer whose own call does not set it, as it does in Keras.
    """

    def stand_in(layer: Any) -> Callable[..., Tensor]:
        def run(*args: Tensor, **kwargs: Any) -> Tensor:
            is_nested = into_nested and is_graph(layer)
            takes_it = is_nested or getattr(layer, "_call_has_training_arg", False)
            if training is not None and takes_it and kwargs.get("training") is None:
                kwargs["training"] = training
            if not is_nested:
                return call(layer, *args, **kwargs)
            inputs = args[0] if args else kwargs["inputs"]
            return replay(layer, inputs, call, True, kwargs.get("training"))

        return run

    if isinstance(model, keras.Sequential):
        for layer in model.layers:
            images = stand_in(layer)(images)
        return images
    # Keras's public way to do this, `clone_model`, works on symbolic tensors alone.
    return model._run_through_graph(keras.tree.flatten(images), operation_fn=stand_in)


class Call(NamedTuple):
    layer: Any
    inputs: Tensor
    outputs: Tensor


def record_calls(model: keras.Model, images: Tensor | None = None) -> list[Call]:
    """Every call of a layer in a graph, in inference. Without images, they are symbolic."""
    calls = []

    def call(layer: Any, *args: Tensor, **kwargs: Tensor) -> Tensor:
        # Calling a layer on symbolic tensors would leave a trace in it.
        run = layer.compute_output_spec if images is None else layer
        calls.append(
            Call(layer, args[0] if len(args) == 1 else (args, kwargs), run(*args, **kwargs))
        )
        return calls[-1].outputs

    replay(model, model.inputs[0] if images is None else images, call, training=False)
    return calls


def rebuilt(model: keras.Model, shape: Shape) -> keras.Model:
    """A flat model of the same layers, with the same weights, for images of another shape."""
    if not is_graph(model):
        raise InputError(
            f"{model.name!r} is a subclass of keras.Model, so its layers cannot be followed. Build "
            "it as a Functional or a Sequential model."
        )
    images = keras.Input(shape)
    return keras.Model(images, replay(model, images, operator.call), name=model.name)
