"""A training step of the `em` network, with our routing or with its equations as they stand."""

import math
from collections.abc import Callable

import keras
from keras import ops

import keras_pscaps as kp
from benchmarking import Referee, random_data
from keras_pscaps.backends import Tensor
from keras_pscaps.layers import MatrixCapsule
from keras_pscaps.routing.em import Parents, among_one_group

_BATCH_SIZE = 16


def _direct_votes(layer: MatrixCapsule, poses: Tensor) -> Tensor:
    count, parents = layer.kernel.shape[:2]
    votes = ops.einsum("gnrk,nmkc->gmnrc", ops.reshape(poses, (-1, count, 4, 4)), layer.kernel)
    return ops.reshape(votes, (-1, parents, count, 16))


def _direct_route(
    layer: MatrixCapsule,
    votes: Tensor,
    activations: Tensor,
    compete: Callable[[Tensor], Tensor] = among_one_group,
) -> Parents:
    couplings, scale = compete(0 * votes[..., 0]), 100 * layer.num_capsules / activations.shape[1]
    for t in range(1, layer.iterations + 1):
        r = (couplings * activations[:, None])[..., None]
        n = ops.sum(r, axis=2, keepdims=True) + 1e-9
        mean = ops.sum(r * votes, axis=2, keepdims=True) / n
        deviations = ops.square(votes - mean)
        variance = ops.sum(r * deviations, axis=2, keepdims=True) / n
        variance = ops.maximum(variance, layer.variance_floor) + layer.added_variance
        cost = scale * ops.sum(
            n * (layer.beta_u[:, None, None] + ops.log(variance) / 2), axis=(2, 3)
        )
        active = ops.sigmoid(0.01 * (1 - 0.95**t) * (layer.beta_a_gain * layer.beta_a - cost))
        if t < layer.iterations:
            surprise = ops.sum(ops.log(2 * math.pi * variance) + deviations / variance, axis=-1)
            couplings = compete(ops.log(active)[..., None] - surprise / 2)
    return Parents(mean[:, :, 0], active, couplings)


def step(referee: Referee, direct: bool) -> None:
    keras.utils.set_random_seed(0)
    images, labels = random_data(_BATCH_SIZE, [28, 28, 1])
    model = kp.build_model("em", "mnist")
    if direct:
        MatrixCapsule.votes = _direct_votes  # type: ignore[method-assign, assignment]
        MatrixCapsule.route = _direct_route  # type: ignore[method-assign, assignment]
    referee.note = f"first loss {model.train_on_batch(images, labels)[0]:.3f}"
    referee.repeat(lambda: model.train_on_batch(images, labels), 1)
