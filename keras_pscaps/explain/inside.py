"""The capsules and couplings inside a model, whatever kind of data it takes."""

from collections.abc import Callable
from dataclasses import dataclass, is_dataclass, replace
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_pscaps.backends import Tensor
from keras_pscaps.errors import InputError
from keras_pscaps.explain.couplings import Stack, find_stack, weights_of_places
from keras_pscaps.layers.masks import silenced
from keras_pscaps.models.parts import check_is_model
from keras_pscaps.models.tracing import trace
from keras_pscaps.pixels import to_array

_EXAMPLES_AT_ONCE = 64


@dataclass(frozen=True)
class Inside:
    """What one capsule layer saw and did, for a batch of B examples.

    Attributes:
        primary: Its input capsules, (B, N, in).
        couplings: (B, iterations, N, M). Each input's row is its shares of the M outputs.
        capsules: Its output capsules, (B, M, out). Their lengths are the last layer's scores.
        positions: The shape of the positions that the N inputs come from, in order, such as
            (7, 7) for an image or (12,) for a sentence.
    """

    primary: np.ndarray
    couplings: np.ndarray
    capsules: np.ndarray
    positions: tuple[int, ...]


def look_inside(model: keras.Model, inputs: Any, layer: int = 0) -> Inside:
    """A model's primary capsules, its couplings at each iteration, and its output capsules.

    Args:
        model: Any model with a `PSCapsule` or an `FCCapsule`.
        inputs: A batch, as the model takes it.
        layer: Of stacked capsule layers, which one. The last is -1.
    """

    def read(stack: Stack) -> tuple[Tensor, ...]:
        if not -len(stack.steps) <= layer < len(stack.steps):
            raise InputError(
                f"The model has {len(stack.steps)} capsule layer(s). Received: {layer}"
            )
        capsule, primary, _, mask = step = stack.steps[layer]
        algorithm = capsule.algorithm
        counts = range(1, getattr(algorithm, "iterations", 1) if is_dataclass(algorithm) else 1)
        stopped = [replace(algorithm, iterations=count) for count in counts]
        routed = [capsule.route(primary, mask, each) for each in (*stopped, algorithm)]
        features = stack.features if step is stack.steps[0] else primary
        couplings = ops.stack([couplings for _, couplings in routed], axis=1)
        return silenced(primary, mask), couplings, routed[-1][0], features[..., 0]

    primary, couplings, capsules, places = _from_stack(model, inputs, read)
    return Inside(primary, couplings, capsules, places.shape[1:])


def position_weights(model: keras.Model, inputs: Any) -> np.ndarray:
    """ProbAM for each position of a sequence, a set or a volume, with 1 for the largest."""

    def read(stack: Stack) -> tuple[Tensor]:
        return weights_of_places(stack, 2 if stack.slid else len(stack.features.shape) - 2)[:1]

    (heat,) = _from_stack(model, inputs, read)
    return heat / np.maximum(heat.max(axis=tuple(range(1, heat.ndim)), keepdims=True), 1e-12)


def _from_stack(
    model: keras.Model, inputs: Any, read: Callable[[Stack], tuple[Tensor, ...]]
) -> list[np.ndarray]:
    check_is_model(model)
    inputs, parts = to_array(inputs), []
    if not inputs.ndim or not len(inputs):
        raise InputError("There are no examples to run the model on. Give a batch of them.")
    for start in range(0, len(inputs), _EXAMPLES_AT_ONCE):
        stack = find_stack(trace(model, inputs[start : start + _EXAMPLES_AT_ONCE])[1])
        if stack is None:
            raise InputError(
                f"{model.name!r} has no PSCapsule or FCCapsule, or several that do not feed one "
                "another in a row. For a model of images, use `grad_cam` or `class_maps`."
            )
        parts.append([ops.convert_to_numpy(part) for part in read(stack)])
    return [np.concatenate(each) for each in zip(*parts, strict=True)]
