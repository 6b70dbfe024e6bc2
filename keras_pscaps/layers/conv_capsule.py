import math
from typing import Any

from keras import ops
from keras.layers import InputSpec

from keras_pscaps.backends import Shape, Tensor, serializable
from keras_pscaps.errors import InputError, check_choice, check_count
from keras_pscaps.layers.fc_capsule import FCCapsule
from keras_pscaps.layers.masks import silenced
from keras_pscaps.layers.patches import count_windows, patches


@serializable
class ConvCapsule(FCCapsule):
    """An `FCCapsule` slid over a map of capsules, routing within each window.

    Maps (B, H, W, T, in) to (B, h, w, M, out). It has one matrix for each place in the window,
    input type and output type, so its kernel is (M, N, out, in) with N = kernel_size² × T.
    Couplings, if asked for, are (B, h, w, N, M).

    Args:
        num_capsules: M, the number of output types.
        capsule_dim: The size of each output capsule.
        kernel_size: The window's side.
        strides: The step between windows.
        padding: `"valid"`, or `"same"` for a border of half a window that casts no vote.
        input_dim: To take a plain feature map (B, H, W, C), the size of the capsules into which
            each position is cut.
        **kwargs: The routing and kernel options of `Capsule`.

    >>> tuple(ConvCapsule(6, 8, 3, strides=2)(np.ones((2, 9, 7, 4, 16))).shape)
    (2, 4, 3, 6, 8)
    """

    def __init__(
        self,
        num_capsules: int,
        capsule_dim: int,
        kernel_size: int = 3,
        strides: int = 1,
        padding: str = "valid",
        input_dim: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_capsules, capsule_dim, **kwargs)
        check_count("kernel_size", kernel_size)
        check_count("strides", strides)
        check_choice("padding", padding, ("valid", "same"))
        if input_dim is not None:
            check_count("input_dim", input_dim)
        self.kernel_size = int(kernel_size)
        self.strides = int(strides)
        self.padding = padding
        self.input_dim = input_dim

    def _inputs_of_a_window(self, input_shape: Shape) -> tuple[int, int]:
        size = self.input_dim or input_shape[-1]
        is_map = len(input_shape) == 5 or (len(input_shape) == 4 and self.input_dim)
        if not is_map or None in input_shape[3:] or input_shape[-1] % size:
            raise InputError(
                "ConvCapsule expects (batch, height, width, types, capsule size), or a feature map "
                f"and an `input_dim` that divides its channels. Received: input_shape={input_shape}"
            )
        return self.kernel_size**2 * math.prod(input_shape[3:]) // size, size

    def build(self, input_shape: Shape) -> None:
        super().build((None, *self._inputs_of_a_window(input_shape)))
        self.compute_output_shape(input_shape)
        self.input_spec = InputSpec(shape=(None, None, None, *input_shape[3:]))

    def windows(self, maps: Tensor) -> Tensor:
        """What each window holds of a map (B, H, W, ...): (B, h, w, N, numbers for each input)."""
        maps = ops.reshape(maps, (-1, *ops.shape(maps)[1:3], math.prod(maps.shape[3:])))
        if self.padding == "same":
            border = ((self.kernel_size - 1) // 2, self.kernel_size // 2)
            maps = ops.pad(maps, ((0, 0), border, border, (0, 0)))
        windows, count = patches(maps, self.kernel_size, self.strides), self.kernel.shape[1]
        size = self.kernel_size**2 * maps.shape[-1] // count
        return ops.reshape(windows, (-1, *ops.shape(windows)[1:3], count, size))

    def call(self, inputs: Tensor, mask: Tensor = None) -> Tensor:
        _, count, _, size = self.kernel.shape
        windows = self.windows(silenced(inputs, mask))
        capsules, couplings = (
            ops.reshape(part, (-1, *ops.shape(windows)[1:3], *ops.shape(part)[1:]))
            for part in self.route(ops.reshape(windows, (-1, count, size)))
        )
        return (capsules, couplings) if self.return_couplings else capsules

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor) -> Tensor:
        """A window counts if an input cut down to its unmasked places would have that window."""
        if previous_mask is None or len(previous_mask.shape) != 3:
            return None
        size = 1 if self.padding == "same" else self.kernel_size
        padding = 1 - ops.cast(ops.expand_dims(previous_mask, -1), "float32")
        touched = ops.max_pool(padding, size, self.strides, data_format="channels_last")
        return ops.equal(ops.squeeze(touched, -1), 0)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        size = 1 if self.padding == "same" else self.kernel_size
        if any(side is not None and side < size for side in input_shape[1:3]):
            raise InputError(
                f"A window of {size} does not fit into {input_shape}. Use a smaller `kernel_size`, "
                "or padding='same'."
            )
        places = input_shape[0], *(count_windows(s, size, self.strides) for s in input_shape[1:3])
        capsules = (*places, self.num_capsules, self.capsule_dim)
        couplings = (*places, self._inputs_of_a_window(input_shape)[0], self.num_capsules)
        return (capsules, couplings) if self.return_couplings else capsules

    def get_config(self) -> dict[str, Any]:
        names = ("kernel_size", "strides", "padding", "input_dim")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
