"""Squash and the routing algorithms.

Shapes: B images, N input capsules u_i of `in` numbers, M output capsules v_j of `out` numbers.
Logits and couplings are (B, M, N) here: with the long axis last, their softmax vectorises well.
"""

from typing import NamedTuple, Protocol

from keras import ops

from keras_pscaps.backends import Tensor

ROUTINGS = ("kmeans", "dynamic", "uniform")
SIMILARITIES = ("dot", "cosine")

_SMALLEST_SQUARED_NORM = 1e-16


def length(vectors: Tensor, keepdims: bool = False) -> Tensor:
    """The norm along the last axis, with a finite gradient at zero."""
    squared = ops.sum(ops.square(vectors), axis=-1, keepdims=keepdims)
    return ops.sqrt(ops.maximum(squared, _SMALLEST_SQUARED_NORM))


def direction(vectors: Tensor) -> Tensor:
    return vectors / length(vectors, keepdims=True)


def squash(vectors: Tensor) -> Tensor:
    """v |v| / (1 + |v|²): the same direction, with a length under 1."""
    norm = length(vectors, keepdims=True)
    return vectors * (norm / (1 + ops.square(norm)))


class Votes(Protocol):
    """All that routing asks of the votes p_ij."""

    def mean(self) -> Tensor:
        """Σ_i p_ij / M, as (B, M, out)."""

    def combine(self, couplings: Tensor) -> Tensor:
        """Σ_i c_ij p_ij, as (B, M, out)."""

    def agreement(self, outputs: Tensor) -> Tensor:
        """p_ij · v_j, as (B, M, N)."""

    def lengths(self) -> Tensor:
        """|p_ij|, as (B, M, N)."""


class BuiltVotes:
    """Votes held in memory, as (B, M, N, out)."""

    def __init__(self, votes: Tensor) -> None:
        self.votes = votes

    def mean(self) -> Tensor:
        return ops.sum(self.votes, axis=2) / self.votes.shape[1]

    def combine(self, couplings: Tensor) -> Tensor:
        return ops.sum(couplings[..., None] * self.votes, axis=2)

    def agreement(self, outputs: Tensor) -> Tensor:
        return ops.sum(self.votes * outputs[:, :, None], axis=-1)

    def lengths(self) -> Tensor:
        return length(self.votes)


class SharedVotes:
    """The votes W_j u_i of inputs (B, N, in) and a kernel (M, out, in), left unbuilt.

    W_j does not depend on i, so it moves out of every sum over i. Only `lengths` builds the votes.
    """

    def __init__(self, inputs: Tensor, kernel: Tensor) -> None:
        self.inputs = inputs
        self.transposed_inputs = ops.transpose(inputs, (0, 2, 1))
        self.kernel = kernel

    def mean(self) -> Tensor:
        total = ops.sum(self.inputs, axis=1)
        return ops.einsum("bd,mod->bmo", total, self.kernel) / self.kernel.shape[0]

    def combine(self, couplings: Tensor) -> Tensor:
        return ops.einsum("bmd,mod->bmo", ops.matmul(couplings, self.inputs), self.kernel)

    def agreement(self, outputs: Tensor) -> Tensor:
        wanted = ops.einsum("bmo,mod->bmd", outputs, self.kernel)
        return ops.matmul(wanted, self.transposed_inputs)

    def lengths(self) -> Tensor:
        return length(ops.einsum("bnd,mod->bmno", self.inputs, self.kernel))


class Routed(NamedTuple):
    """Squashed capsules (B, M, out), and the couplings (B, M, N) that made them.

    The couplings are None where all of them are 1 / M.
    """

    capsules: Tensor
    couplings: Tensor | None


def _combine_by_softmax(votes: Votes, logits: Tensor) -> tuple[Tensor, Tensor]:
    """Σ_i c_ij p_ij and the couplings c, which are the logits' softmax over the outputs."""
    # TensorFlow's own softmax would transpose this axis to the end, and back.
    weights = ops.exp(logits - ops.stop_gradient(ops.max(logits, axis=1, keepdims=True)))
    scale = ops.reciprocal(ops.sum(weights, axis=1, keepdims=True))
    couplings = weights * scale
    if isinstance(votes, SharedVotes) and votes.kernel.shape[0] > 2 * votes.kernel.shape[2]:
        # With many outputs the inputs are much smaller than the weights, so they take the scale.
        scaled = SharedVotes(votes.inputs * ops.transpose(scale, (0, 2, 1)), votes.kernel)
        return scaled.combine(weights), couplings
    return votes.combine(couplings), couplings


def kmeans_routing(votes: Votes, iterations: int, similarity: str = "dot") -> Routed:
    centres, couplings = votes.mean(), None
    vote_lengths = votes.lengths() if similarity == "cosine" else None
    for _ in range(iterations):
        logits = votes.agreement(direction(centres))
        if vote_lengths is not None:
            logits = logits / vote_lengths
        centres, couplings = _combine_by_softmax(votes, logits)
    return Routed(squash(centres), couplings)


def dynamic_routing(votes: Votes, iterations: int) -> Routed:
    # The first iteration has logits of zero, which is uniform routing.
    routed, logits = uniform_routing(votes), 0.0
    for _ in range(iterations - 1):
        logits = logits + votes.agreement(routed.capsules)
        total, couplings = _combine_by_softmax(votes, logits)
        routed = Routed(squash(total), couplings)
    return routed


def uniform_routing(votes: Votes) -> Routed:
    return Routed(squash(votes.mean()), None)
