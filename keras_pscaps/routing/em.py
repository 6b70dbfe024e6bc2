"""EM routing for matrix capsules (Hinton, Sabour and Frosst, 2018).

Shapes: G groups of parents that share their children, M parents in a group, N children, and the
16 numbers of a pose. In a convolutional layer, a group is one window of one image.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from keras import ops

from keras_pscaps.backends import Tensor


class Parents(NamedTuple):
    """Poses (G, M, 16), activations (G, M), and the couplings (G, M, N) that made them."""

    poses: Tensor
    activations: Tensor
    couplings: Tensor


def among_one_group(logits: Tensor) -> Tensor:
    return ops.softmax(logits, axis=1)


def em_routing(
    votes: Tensor,
    activations: Tensor,
    beta_u: Tensor,
    beta_a: Tensor,
    iterations: int,
    variance_floor: float = 0.0,
    cost_scale: float = 1.0,
    compete: Callable[[Tensor], Tensor] = among_one_group,
    added_variance: float = 0.0,
) -> Parents:
    """Routes votes (G, M, N, 16) whose children have the activations (G, N).

    `compete` turns logits (G, M, N) into couplings that sum to 1 over each child's parents.
    """
    # Both steps are sums over the votes and their squares, so each is two matrix products, and
    # nothing else of the votes' size is made.
    children = activations[:, None]
    couplings = compete(ops.zeros_like(children * beta_u[:, None]))
    squares = votes * votes
    for iteration in range(1, iterations + 1):
        weights, mass = _weights(couplings * children)
        mean = ops.matmul(weights, votes)
        variance = ops.maximum(ops.matmul(weights, squares) - mean * mean, variance_floor + 1e-12)
        variance = variance + added_variance
        half_log = ops.sum(ops.log(variance), axis=(2, 3)) / 2
        cost = cost_scale * mass * (votes.shape[-1] * beta_u + half_log)
        evidence = 0.01 * (1 - 0.95**iteration) * (beta_a - cost)
        if iteration < iterations:
            precision = 1 / variance
            distances = _dot(squares, precision) - _dot(votes, 2 * mean * precision)
            constant = half_log + ops.sum(mean * mean * precision, axis=(2, 3)) / 2
            constant = constant + votes.shape[-1] * math.log(2 * math.pi) / 2
            log_activations = -ops.softplus(-evidence)
            couplings = compete((log_activations - constant)[..., None] - distances / 2)
    return Parents(ops.squeeze(mean, 2), ops.sigmoid(evidence), couplings)


def _weights(shares: Tensor) -> tuple[Tensor, Tensor]:
    """Rows (G, M, 1, N) that sum to 1, and what they summed to before."""
    mass = ops.sum(shares, axis=-1)
    return ops.expand_dims(shares / (mass[..., None] + 1e-9), 2), mass


def _dot(rows: Tensor, vector: Tensor) -> Tensor:
    return ops.squeeze(ops.matmul(rows, ops.swapaxes(vector, 2, 3)), 3)
