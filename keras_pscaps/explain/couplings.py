"""Following couplings from the last capsules back to the places that they came from."""

from typing import NamedTuple

from keras import Layer, ops

from keras_pscaps import routing
from keras_pscaps.backends import Tensor
from keras_pscaps.layers import Capsule, PrimaryCapsReshape, Reconstruction
from keras_pscaps.models.tracing import Step


class Stack(NamedTuple):
    """Capsule layers of which each feeds the next, and the features (B, ..., C) that feed them.

    `gives_scores` is false if further weights lie between the last capsules and the scores.
    """

    features: Tensor
    steps: list[Step]
    gives_scores: bool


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
    return Stack((cuts or routed)[0].inputs, routed, not weighs)


def _holds(layer: Layer, step: Step) -> bool:
    return any(inner is step.layer for inner in layer._flatten_layers())


def weights_of_inputs(stack: Stack) -> tuple[Tensor, Tensor]:
    """For each first capsule, its ProbAM (B, N) and what it adds to each last capsule (B, N, M)."""
    heat = shares = None
    for layer, inputs, _, mask in reversed(stack.steps):
        capsules, couplings = layer.route(inputs, mask)
        agreement = layer.votes(inputs).agreement(routing.direction(capsules))
        given = ops.relu(couplings * ops.transpose(agreement, (0, 2, 1)))
        if shares is None:
            heat, shares = routing.length(capsules), given
        else:
            # A hidden capsule hands its share down to its inputs, as each has added to it.
            shares = ops.matmul(given / (ops.sum(given, axis=1, keepdims=True) + 1e-9), shares)
        heat = ops.sum(couplings * ops.expand_dims(heat, 1), axis=-1)
    return heat, shares


def by_position(values: Tensor, features: Tensor, axes: int) -> Tensor:
    """Sums (B, N, K) over the capsules at each position along the features' first `axes` axes."""
    return ops.sum(
        ops.reshape(values, (*ops.shape(features)[: axes + 1], -1, values.shape[-1])), -2
    )
