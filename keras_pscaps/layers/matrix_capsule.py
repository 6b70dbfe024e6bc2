from collections.abc import Callable, Iterable, Sequence
from typing import Any

from keras import initializers, ops

from keras_pscaps.backends import Shape, Tensor
from keras_pscaps.errors import InputError, check_count
from keras_pscaps.layers.full_precision import FullPrecisionLayer
from keras_pscaps.routing.em import Parents, among_one_group, em_routing


class MatrixCapsule(FullPrecisionLayer):
    """What the layers with EM routing share. Call one on `(poses, activations)` of a fixed size.

    The defaults are those with which the authors trained. With `variance_floor=0`, `cost_scale=1`
    and `beta_a_gain=1`, a layer follows their paper's equations alone.

    Args:
        num_capsules: M, the number of parent types.
        iterations: Routing iterations.
        variance_floor: The least variance. A parent with a single child would have none.
        cost_scale: The factor on a parent's cost. It defaults to 100 × M / children, so that one
            temperature suits layers with very different numbers of children.
        beta_a_gain: The factor on the weight `beta_a`, which would otherwise barely learn.
        return_couplings: Also return the couplings that the last iteration used.
        added_variance: Added to every variance. Without it nearly all of a child goes to one
            parent, which leaves a parent in a convolutional layer with only one or two children.
    """

    def __init__(
        self,
        num_capsules: int,
        iterations: int = 3,
        variance_floor: float = 5e-4,
        cost_scale: float | None = None,
        beta_a_gain: float = 5000.0,
        return_couplings: bool = False,
        added_variance: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_count("num_capsules", num_capsules)
        check_count("iterations", iterations)
        self.num_capsules = int(num_capsules)
        self.iterations = int(iterations)
        self.variance_floor = variance_floor
        self.cost_scale = cost_scale
        self.beta_a_gain = beta_a_gain
        self.return_couplings = return_couplings
        self.added_variance = added_variance

    def map_shape(self, input_shape: Sequence[Shape]) -> tuple[int, int, int]:
        """The height, the width and the number of types of the input capsules."""
        shapes = [tuple(s) if isinstance(s, Iterable) else (s,) for s in input_shape]
        if [*map(len, shapes)] != [6, 4] or None in shapes[1][1:]:
            raise InputError(
                f"{type(self).__name__} expects the poses and the activations that a "
                "PrimaryMatrixCapsule gives, for images of a fixed size. "
                f"Received: input_shape={input_shape}"
            )
        return shapes[1][1], shapes[1][2], shapes[1][3]

    def add_weights(self, matrices: int) -> None:
        def near_identity(shape: Shape, dtype: str) -> Tensor:
            noise = initializers.RandomNormal(stddev=0.3)(shape, dtype)
            return noise + ops.eye(4, dtype=dtype)

        def weight(name: str, shape: Shape, initializer: Any = "zeros") -> Any:
            return self.add_weight(name=name, shape=shape, initializer=initializer, autocast=False)

        self.kernel = weight("kernel", (matrices, self.num_capsules, 4, 4), near_identity)
        self.beta_u = weight("beta_u", (self.num_capsules,))
        self.beta_a = weight("beta_a", (self.num_capsules,))

    def votes(self, poses: Tensor) -> Tensor:
        """pose @ kernel for poses (G, N, 16), as (G, M, N, 16)."""
        count, parents = self.kernel.shape[:2]
        # Spread over a 16×16 block, the kernel makes every vote of a child in one product.
        kernel = ops.transpose(self.widen(self.kernel), (0, 2, 1, 3))
        blocks = [ops.pad(kernel, [(0, 0)] * 3 + [(4 * row, 12 - 4 * row)]) for row in range(4)]
        blocks = ops.reshape(ops.concatenate(blocks, axis=1), (count, 16, 16 * parents))
        votes = ops.matmul(ops.transpose(poses, (1, 0, 2)), blocks)
        return ops.transpose(ops.reshape(votes, (count, -1, parents, 16)), (1, 2, 0, 3))

    def route(
        self,
        votes: Tensor,
        activations: Tensor,
        compete: Callable[[Tensor], Tensor] = among_one_group,
    ) -> Parents:
        children = activations.shape[1]
        return em_routing(
            votes,
            activations,
            self.widen(self.beta_u),
            self.widen(self.beta_a) * self.beta_a_gain,
            self.iterations,
            self.variance_floor,
            100 * self.num_capsules / children if self.cost_scale is None else self.cost_scale,
            compete,
            self.added_variance,
        )

    def shaped(self, parents: Parents, places: Sequence[int]) -> tuple[Tensor, ...]:
        parts = (*parents[:2], ops.transpose(parents.couplings, (0, 2, 1)))
        shapes = self.output_shapes(-1, places, parents.couplings.shape[2])
        return tuple(map(ops.reshape, parts, shapes))

    def output_shapes(self, batch: Any, places: Sequence[Any], children: int) -> tuple[Shape, ...]:
        activations = (batch, *places, self.num_capsules)
        couplings = [(batch, *places, children, self.num_capsules)] * self.return_couplings
        return (*activations, 4, 4), activations, *couplings

    def get_config(self) -> dict[str, Any]:
        names = (
            "num_capsules", "iterations", "variance_floor", "cost_scale", "beta_a_gain",
            "return_couplings", "added_variance",
        )  # fmt: skip
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
