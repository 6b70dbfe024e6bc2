from typing import Any

from keras import ops
from keras.layers import InputSpec

from keras_pscaps import routing
from keras_pscaps.backends import Shape, Tensor, serializable
from keras_pscaps.errors import InputError, check_count
from keras_pscaps.layers.masks import silenced
from keras_pscaps.layers.patches import patches
from keras_pscaps.layers.ps_capsule import PSCapsule


@serializable
class WindowCapsule(PSCapsule):
    """A `PSCapsule` slid over a feature map, routing within each window.

    Maps (B, H, W, C) to (B, H, W, M, out). Places beyond the map's edge cast no vote. Couplings,
    if asked for, are (B, H, W, N, M) for the N input capsules of a window.

    Args:
        num_capsules: M, the number of output capsules.
        capsule_dim: The size of each output capsule.
        window: The window's side in positions, an odd number.
        input_dim: The size of the input capsules into which each position is cut.
        gain: A constant factor on the input capsules.
        **kwargs: The routing and kernel options of `Capsule`.

    >>> tuple(WindowCapsule(10, 8)(np.ones((2, 5, 7, 64))).shape)
    (2, 5, 7, 10, 8)
    """

    def __init__(
        self,
        num_capsules: int,
        capsule_dim: int,
        window: int = 3,
        input_dim: int = 32,
        gain: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_capsules, capsule_dim, **kwargs)
        check_count("window", window)
        check_count("input_dim", input_dim)
        if window % 2 == 0:
            raise InputError(f"`window` must be odd, so that it has a centre. Received: {window}")
        self.window = int(window)
        self.input_dim = int(input_dim)
        self.gain = gain

    def build(self, input_shape: Shape) -> None:
        if len(input_shape) != 4 or input_shape[-1] is None or input_shape[-1] % self.input_dim:
            raise InputError(
                "WindowCapsule expects (batch, height, width, channels), with channels a multiple "
                f"of input_dim={self.input_dim}. Received: input_shape={input_shape}"
            )
        super().build((None, None, self.input_dim))
        self.input_spec = InputSpec(ndim=4, axes={-1: input_shape[-1]})

    def _count_inputs(self, channels: int) -> int:
        return self.window**2 * channels // self.input_dim

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor) -> Tensor:
        return previous_mask

    def call(self, inputs: Tensor, mask: Tensor = None) -> Tensor:
        inputs = silenced(inputs, mask)
        _, height, width, channels = ops.shape(inputs)
        reach, count = self.window // 2, self._count_inputs(channels)
        padded = ops.pad(self.widen(inputs) * self.gain, ((0, 0), *[(reach, reach)] * 2, (0, 0)))
        if isinstance(self.algorithm, routing.UniformRouting) and not self.return_couplings:
            return self._pooled(padded)
        windows = patches(padded, self.window)
        capsules, couplings = self.route(ops.reshape(windows, (-1, count, self.input_dim)))
        capsules = ops.reshape(capsules, (-1, height, width, self.num_capsules, self.capsule_dim))
        if not self.return_couplings:
            return capsules
        return capsules, ops.reshape(couplings, (-1, height, width, count, self.num_capsules))

    def _pooled(self, padded: Tensor) -> Tensor:
        """Equal couplings make a window an average pool and a 1×1 convolution."""
        means = ops.average_pool(padded, self.window, 1, data_format="channels_last")
        _, height, width, channels = ops.shape(means)
        kernel = ops.reshape(self.widen(self.kernel), (-1, self.input_dim))
        kernel = ops.tile(ops.transpose(kernel), (channels // self.input_dim, 1))
        totals = ops.matmul(means, kernel * (self.window**2 / self.num_capsules))
        shape = (-1, height, width, self.num_capsules, self.capsule_dim)
        return routing.squash(ops.reshape(totals, shape))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        capsules = (*input_shape[:3], self.num_capsules, self.capsule_dim)
        couplings = (*input_shape[:3], self._count_inputs(input_shape[3]), self.num_capsules)
        return (capsules, couplings) if self.return_couplings else capsules

    def get_config(self) -> dict[str, Any]:
        config = {"window": self.window, "input_dim": self.input_dim, "gain": self.gain}
        return {**super().get_config(), **config}
