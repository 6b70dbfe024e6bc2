"""Watching the layers of any model, subclassed too, while it runs just as it does for inference."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import keras

from keras_pscaps.backends import Tensor


class Step(NamedTuple):
    """One call of a layer."""

    layer: Any
    inputs: Tensor
    outputs: Tensor
    mask: Tensor | None


def inner_layers(model: keras.Model) -> list[keras.Layer]:
    """Every layer that is not a model, those inside other layers too."""
    return [layer for layer in model._flatten_layers() if not isinstance(layer, keras.Model)]


def trace(
    model: keras.Model,
    inputs: Tensor,
    replace: Callable[[int, Step], Tensor] = lambda place, step: step.outputs,
    known: Sequence[Step] = (),
) -> tuple[Tensor, list[Step]]:
    """The model's outputs, and its steps in the order in which they end.

    The model goes on with what `replace` makes of each step and its place in that order. The first
    steps of an earlier trace of the same inputs may be given as `known`, and are not run again.
    """
    steps: list[Step] = []

    def watched(layer: keras.Layer, call: Any, *args: Tensor, **kwargs: Tensor) -> Tensor:
        first = args[0] if args else next(iter(kwargs.values()))
        is_known = len(steps) < len(known) and known[len(steps)].layer is layer
        outputs = known[len(steps)].outputs if is_known else call(*args, **kwargs)
        steps.append(Step(layer, first, outputs, kwargs.get("mask")))
        return replace(len(steps) - 1, steps[-1])

    # A layer that has a `call` of its own, and not just its class's, is left alone.
    layers = [layer for layer in inner_layers(model) if "call" not in vars(layer)]
    for layer in layers:
        vars(layer)["call"] = partial(watched, layer, layer.call)
    try:
        return model(inputs, training=False), steps
    finally:
        for layer in layers:
            del vars(layer)["call"]
