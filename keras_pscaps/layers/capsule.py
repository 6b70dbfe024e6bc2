import math
from typing import Any

from keras import constraints, initializers, ops, regularizers
from keras.layers import InputSpec

from keras_pscaps import routing as algorithms
from keras_pscaps.backends import Shape, Tensor
from keras_pscaps.errors import InputError, check_count
from keras_pscaps.layers.full_precision import FullPrecisionLayer
from keras_pscaps.layers.masks import silenced


class Capsule(FullPrecisionLayer):
    """What `PSCapsule` and `FCCapsule` share. A subclass gives the kernel's shape and the votes.

    An input capsule that is masked casts no vote, and its couplings are zero.

    Args:
        num_capsules: M, the number of output capsules.
        capsule_dim: The size of each output capsule.
        routing: `"kmeans"`, `"dynamic"`, `"uniform"`, `"attention"`, or a `Routing`.
        iterations: For k-means and dynamic routing, when they are given by name.
        similarity: `"dot"` or `"cosine"`, for k-means routing.
        return_couplings: Also return the (B, N, M) couplings of the last iteration.
        kernel_initializer: Defaults to the paper's uniform range.
        kernel_regularizer: A Keras regularizer.
        kernel_constraint: A Keras constraint.
    """

    def __init__(
        self,
        num_capsules: int,
        capsule_dim: int,
        routing: str | algorithms.Routing = "kmeans",
        iterations: int = 3,
        similarity: str = "dot",
        return_couplings: bool = False,
        kernel_initializer: Any = None,
        kernel_regularizer: Any = None,
        kernel_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_count("num_capsules", num_capsules)
        check_count("capsule_dim", capsule_dim)
        self.algorithm = algorithms.get_routing(routing, iterations, similarity).for_a_layer()
        check_count("iterations", iterations, minimum=0)
        self.num_capsules = int(num_capsules)
        self.capsule_dim = int(capsule_dim)
        self.routing = routing if isinstance(routing, str) else self.algorithm
        self.iterations = int(getattr(self.algorithm, "iterations", iterations))
        self.similarity = getattr(self.algorithm, "similarity", similarity)
        self.return_couplings = return_couplings
        self.kernel_initializer = initializers.get(kernel_initializer)
        self.kernel_regularizer = regularizers.get(kernel_regularizer)
        self.kernel_constraint = constraints.get(kernel_constraint)

    def kernel_shape(self, input_shape: Shape) -> tuple[int, ...]:
        raise NotImplementedError

    def votes(self, inputs: Tensor) -> algorithms.Votes:
        raise NotImplementedError

    def build(self, input_shape: Shape) -> None:
        if len(input_shape) != 3 or input_shape[-1] is None:
            raise InputError(
                f"{type(self).__name__} expects (batch, capsules, capsule size), with a known "
                "capsule size. Put a PrimaryCapsReshape after a feature map. "
                f"Received: input_shape={input_shape}"
            )
        shape = self.kernel_shape(input_shape)
        # Glorot's range, with the fans counted as PyTorch counts them.
        limit = math.sqrt(6 / ((shape[0] + shape[1]) * math.prod(shape[2:])))
        self.kernel = self.add_weight(
            name="kernel",
            shape=shape,
            initializer=self.kernel_initializer or initializers.RandomUniform(-limit, limit),
            regularizer=self.kernel_regularizer,
            constraint=self.kernel_constraint,
            autocast=False,
        )
        inputs = shape[1] if len(shape) == 4 else 1
        self.routing_weights = [
            self.add_weight(name=name, shape=own_shape, initializer="zeros", autocast=False)
            for name, own_shape in self.algorithm.weight_shapes(self.num_capsules, inputs).items()
        ]
        self.input_spec = InputSpec(ndim=3, axes={-1: input_shape[-1]})

    def route(
        self, inputs: Tensor, mask: Tensor = None, algorithm: algorithms.Routing | None = None
    ) -> tuple[Tensor, Tensor]:
        """Returns the capsules and the couplings, whatever `return_couplings` is."""
        inputs, weights = silenced(self.widen(inputs), mask), map(self.widen, self.routing_weights)
        routed = (algorithm or self.algorithm).route(self.votes(inputs), *weights)
        if routed.couplings is not None:
            return routed.capsules, silenced(ops.transpose(routed.couplings, (0, 2, 1)), mask)
        share = ops.full((self.num_capsules,), 1 / self.num_capsules, dtype=self.compute_dtype)
        return routed.capsules, silenced(ops.ones_like(inputs[:, :, :1]) * share, mask)

    def call(self, inputs: Tensor, mask: Tensor = None) -> Tensor:
        capsules, couplings = self.route(inputs, mask)
        return (capsules, couplings) if self.return_couplings else capsules

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor) -> Tensor:
        """No output capsule is padding."""
        return None

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, num_inputs = input_shape[:2]
        capsules = (batch, self.num_capsules, self.capsule_dim)
        couplings = (batch, num_inputs, self.num_capsules)
        return (capsules, couplings) if self.return_couplings else capsules

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "num_capsules": self.num_capsules,
            "capsule_dim": self.capsule_dim,
            "routing": self.routing if isinstance(self.routing, str) else self.routing.get_config(),
            "iterations": self.iterations,
            "similarity": self.similarity,
            "return_couplings": self.return_couplings,
            "kernel_initializer": initializers.serialize(self.kernel_initializer),
            "kernel_regularizer": regularizers.serialize(self.kernel_regularizer),
            "kernel_constraint": constraints.serialize(self.kernel_constraint),
        }
