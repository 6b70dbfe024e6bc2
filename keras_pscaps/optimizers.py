"""The tuned recipe's optimiser and schedule."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_pscaps import fused
from keras_pscaps.backends import Tensor, serializable

# The quintic of Keller Jordan's Muon, which pushes singular values towards 1.
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
# Each step magnifies the Gram matrix's rounding errors twelvefold, so it is then taken afresh.
_STEPS_ON_ONE_GRAM = 3
# The size of a typical Adam step, so that one learning rate serves both kinds of update.
_ADAM_RMS = 0.2


def _is_hidden_convolution(variable: Tensor) -> bool:
    """Not the first kernel, a depthwise one, or one with a few outputs such as a box's."""
    shape = tuple(variable.shape)
    return len(shape) == 4 and shape[:2] == (3, 3) and min(shape[2:]) > 4


def _layer_of_kernel(variable: Tensor) -> str:
    """The layer's name, which is empty for a weight that is no kernel."""
    *_, layer, weight = f"/{getattr(variable, 'path', '')}".split("/")
    return layer if weight == "kernel" else ""


def _newton_schulz(matrix: Tensor, steps: int) -> Tensor:
    """Each step multiplies by a polynomial of the Gram matrix, which is far the smaller of the two.

    So the steps are taken on that, and the tall matrix is multiplied only once.
    """
    a, b, c = _NEWTON_SCHULZ
    identity = ops.eye(matrix.shape[1], dtype=matrix.dtype)
    gram = ops.matmul(ops.transpose(matrix), matrix)
    factors: list[Tensor] = []
    for _ in range(steps):
        if factors:
            gram = ops.matmul(factors[-1], ops.matmul(gram, factors[-1]))
        factors.append(a * identity + ops.matmul(gram, b * identity + c * gram))
    return ops.matmul(matrix, functools.reduce(ops.matmul, factors))


@serializable
class ConvMuon(keras.optimizers.Optimizer):
    """Muon for the hidden 3×3 convolution kernels, and Adam for every other weight.

    `keras.optimizers.Muon` leaves convolutions to Adam, and they are nearly all of this network.

    Args:
        learning_rate: A number or a schedule.
        kernel_decay: Decoupled weight decay, for weights of two or more axes only.
        beta_1: The momentum of both updates.
        beta_2: Adam's decay of squared gradients.
        epsilon: Guards Adam's division.
        orthogonal_steps: Newton-Schulz iterations. Zero gives AdamW throughout.
        kernel_rates: By a layer's name, a factor on its kernel's steps. Decay is not scaled.
        muon_layers: The names of further layers whose kernels take Muon, whatever their shape.
    """

    def __init__(
        self,
        learning_rate: Any = 1e-3,
        kernel_decay: float = 0.0,
        beta_1: float = 0.9,
        beta_2: float = 0.99,
        epsilon: float = 1e-8,
        orthogonal_steps: int = 3,
        name: str = "conv_muon",
        kernel_rates: dict[str, float] | None = None,
        muon_layers: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, name=name, **kwargs)
        self.kernel_decay = kernel_decay
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon
        self.orthogonal_steps = orthogonal_steps
        self.kernel_rates = dict(kernel_rates or {})
        self.muon_layers = list(muon_layers)

    def build(self, variables: list[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self._means = [self.add_variable_from_reference(v, "mean") for v in variables]
        self._squares = [self.add_variable_from_reference(v, "square") for v in variables]
        self._step_factors = [self.kernel_rates.get(_layer_of_kernel(v), 1.0) for v in variables]
        self._takes_muon = [
            _is_hidden_convolution(v) or _layer_of_kernel(v) in self.muon_layers for v in variables
        ]

    def update_step(self, gradient: Tensor, variable: Tensor, learning_rate: Tensor) -> None:
        rate = ops.cast(learning_rate, variable.dtype)
        gradient = ops.cast(gradient, variable.dtype)
        index = self._get_variable_index(variable)
        if self.kernel_decay and len(variable.shape) > 1:
            self.assign_sub(variable, ops.multiply(variable, rate * self.kernel_decay))
        if self._step_factors[index] != 1:
            rate = rate * self._step_factors[index]
        if self.orthogonal_steps and self._takes_muon[index]:
            self._muon_step(gradient, variable, self._means[index], rate)
        else:
            self._adam_step(gradient, variable, self._means[index], self._squares[index], rate)

    def _muon_step(self, gradient: Tensor, variable: Tensor, mean: Tensor, rate: Tensor) -> None:
        momentum = ops.multiply(mean, self.beta_1) + gradient
        self.assign(mean, momentum)
        step = gradient + momentum * self.beta_1
        if tuple(variable.shape[2:]) == (4, 4):
            # Matrix capsules (N, M, 4, 4) map the rows of N poses to the rows of M, as one matrix.
            count, parents = variable.shape[:2]
            matrix = self._orthogonal(ops.reshape(ops.swapaxes(step, 1, 2), (4 * count, -1)), rate)
            step = ops.swapaxes(ops.reshape(matrix, (count, 4, parents, 4)), 1, 2)
        else:
            matrix = self._orthogonal(ops.reshape(step, (-1, variable.shape[-1])), rate)
            step = ops.reshape(matrix, variable.shape)
        self.assign_sub(variable, step)

    def _orthogonal(self, matrix: Tensor, rate: Tensor) -> Tensor:
        if matrix.shape[0] < matrix.shape[1]:  # the result is the same, from a smaller Gram matrix
            return ops.transpose(self._orthogonal(ops.transpose(matrix), rate))
        matrix = matrix * ops.rsqrt(ops.sum(ops.square(matrix)) + 1e-24)
        for done in range(0, self.orthogonal_steps, _STEPS_ON_ONE_GRAM):
            matrix = _newton_schulz(matrix, min(_STEPS_ON_ONE_GRAM, self.orthogonal_steps - done))
        return matrix * (rate * (_ADAM_RMS * math.sqrt(max(matrix.shape))))

    def _adam_step(
        self, gradient: Tensor, variable: Tensor, mean: Tensor, square: Tensor, rate: Tensor
    ) -> None:
        step = ops.cast(self.iterations + 1, variable.dtype)
        rate = rate * (ops.sqrt(1 - self.beta_2**step) / (1 - self.beta_1**step))
        if fused.AVAILABLE and variable.dtype == "float32":
            betas = (self.beta_1, self.beta_2)
            fused.adam_step(variable, gradient, (mean, square), rate, betas, self.epsilon)
            return
        self.assign_add(mean, ops.subtract(gradient, mean) * (1 - self.beta_1))
        self.assign_add(square, ops.subtract(ops.square(gradient), square) * (1 - self.beta_2))
        self.assign_sub(variable, ops.multiply(mean, rate) / (ops.sqrt(square) + self.epsilon))

    def get_config(self) -> dict[str, Any]:
        names = ("kernel_decay", "beta_1", "beta_2", "epsilon", "orthogonal_steps")
        config = {name: getattr(self, name) for name in names}
        config |= {"kernel_rates": dict(self.kernel_rates), "muon_layers": list(self.muon_layers)}
        return {**super().get_config(), **config}


@serializable
class CosineThenSteady(keras.optimizers.schedules.CosineDecay):
    """Keras's warm-up and cosine. Past its end it warms up again, to `steady_rate`, and stays.

    So a further `fit` learns, and a few steps too many do no harm.
    """

    def __init__(self, *args: Any, steady_rate: float, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.steady_rate = steady_rate

    def __call__(self, step: Tensor) -> Tensor:
        rate = super().__call__(step)
        beyond = ops.cast(step, rate.dtype) - (self.warmup_steps + self.decay_steps)
        return rate + self.steady_rate * ops.clip(beyond / max(1, self.warmup_steps), 0, 1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "steady_rate": self.steady_rate}
