"""Following couplings from the last capsules back to the places that they came from."""

from typing import NamedTuple

from keras import Layer, ops

from keras_pscaps import routing
from keras_pscaps.backends import Tensor, pullback
from keras_pscaps.layers import Capsule, ConvCapsule, PrimaryCapsReshape, Reconstruction, Squash
from keras_pscaps.layers.masks import silenced
from keras_pscaps.models.tracing import Step


class Stack(NamedTuple):
    """Capsule layers of which each feeds the next, and the features (B, ..., C) that feed them.

    `gives_scores` is false if further weights lie between the last capsules and the scores.
    `slid` are the `ConvCapsule` layers that made the features, in order.
    """

    features: Tensor
    steps: list[Step]
    gives_scores: bool
    slid: list[Step]


def find_stack(steps: list[Step]) -> Stack | None:
    cuts = [step for step in steps if isinstance(step.layer, PrimaryCapsReshape)]
    places = [
        place
        for place, step in enumerate(steps)
        if isinstance(step.layer, Capsule) and len(step.inputs.shape) == 3
    ]
    if not places or len(cuts) > 1:
        return None
    routed = [steps[place] for place in places]
    counts = [cuts[0].outputs.shape[1] if cuts else routed[0].inputs.shape[1]]
    counts += [step.layer.num_capsules for step in routed[:-1]]
    given = [step.inputs.shape[1] for step in routed]
    if any(a and b and a != b for a, b in zip(counts, given, strict=True)):
        return None
    later = (step.layer for step in steps[places[-1] + 1 :])
    weighs = any(
        layer.weights and not isinstance(layer, Reconstruction) and not _holds(layer, routed[-1])
        for layer in later
    )
    features = (cuts or routed)[0].inputs
    return Stack(features, routed, not weighs, _slid(steps, features, routed[0].inputs.shape[-1]))


def _slid(steps: list[Step], capsules: Tensor, size: int) -> list[Step]:
    """The `ConvCapsule` layers in a row that made these capsules, which are of this size."""
    for step in reversed(steps):
        if step.outputs is capsules and isinstance(step.layer, Squash):
            return _slid(steps, step.inputs, size)
        is_slid = isinstance(step.layer, ConvCapsule) and step.layer.capsule_dim == size
        if step.outputs is capsules and is_slid:
            return [*_slid(steps, step.inputs, step.layer.kernel.shape[-1]), step]
    return []


def _holds(layer: Layer, step: Step) -> bool:
    return any(inner is step.layer for inner in layer._flatten_layers())


def weights_of_places(stack: Stack, axes: int) -> tuple[Tensor, Tensor]:
    """For each place of the first features, its ProbAM and what it adds to each last capsule.

    The places lie along the first `axes` axes after the batch's.
    """
    values = None
    for step in reversed(stack.steps):
        values = _handed_down(values, step.layer, step.inputs, step.mask)
    for step in reversed(stack.slid):
        values = _handed_down_windows(values, step)
    assert values is not None
    features = stack.slid[0].inputs if stack.slid else stack.features
    places = ops.shape(features)[: axes + 1]
    summed = ops.sum(ops.reshape(values, (*places, -1, values.shape[-1])), -2)
    return summed[..., 0], summed[..., 1:]


def _handed_down(values: Tensor, layer: Capsule, inputs: Tensor, mask: Tensor = None) -> Tensor:
    """From a layer's outputs to its inputs. A capsule's values are its heat and then its shares."""
    capsules, couplings = layer.route(inputs, mask)
    agreement = layer.votes(inputs).agreement(routing.direction(capsules))
    given = ops.relu(couplings * ops.transpose(agreement, (0, 2, 1)))
    if values is None:
        heat, shares = routing.length(capsules), given
    else:
        # A hidden capsule hands its share down to its inputs, as each has added to it.
        parts = given / (ops.sum(given, axis=1, keepdims=True) + 1e-9)
        heat, shares = values[..., 0], ops.matmul(parts, values[..., 1:])
    heat = ops.sum(couplings * ops.expand_dims(heat, 1), axis=-1, keepdims=True)
    return ops.concatenate([heat, shares], axis=-1)


def _handed_down_windows(values: Tensor, step: Step) -> Tensor:
    layer, numbers = step.layer, values.shape[-1]
    outputs, count, _, size = layer.kernel.shape
    windows = layer.windows(layer.widen(silenced(step.inputs, step.mask)))
    rows = ops.reshape(windows, (-1, count, size))
    values = _handed_down(ops.reshape(values, (-1, outputs, numbers)), layer, rows)
    # Cutting windows is linear, so its gradient adds up what a capsule gets from each of them.
    blank = ops.zeros((*ops.shape(step.inputs)[:3], count // layer.kernel_size**2, numbers))
    cut, added_up = pullback(layer.windows, blank)
    return silenced(added_up(ops.reshape(values, ops.shape(cut))), step.mask)
