from keras import ops
from keras.layers import InputSpec

from keras_pscaps.backends import Shape, Tensor, serializable
from keras_pscaps.errors import InputError
from keras_pscaps.layers.capsule import Capsule
from keras_pscaps.routing import BuiltVotes


@serializable
class FCCapsule(Capsule):
    """Fully connected capsules: one matrix per pair of input and output capsule.

    Maps (B, N, in) to (B, M, out) for one fixed N. The kernel is (M, N, out, in). See `Capsule`
    for the arguments.

    >>> tuple(FCCapsule(10, 8)(np.ones((2, 32, 32))).shape)
    (2, 10, 8)
    """

    def kernel_shape(self, input_shape: Shape) -> tuple[int, ...]:
        if input_shape[1] is None:
            raise InputError(
                "FCCapsule needs a known number of input capsules. Pool the feature map to a "
                f"fixed size first, or use PSCapsule. Received: input_shape={input_shape}"
            )
        return self.num_capsules, input_shape[1], self.capsule_dim, input_shape[2]

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        self.input_spec = InputSpec(shape=(None, *input_shape[1:]))

    def votes(self, inputs: Tensor) -> BuiltVotes:
        # einsum("bnd,mnod->bmno") in steps, since the LiteRT converter crashes on that einsum.
        outputs, count, size, input_size = self.kernel.shape
        kernel = ops.transpose(self.widen(self.kernel), (1, 3, 0, 2))
        kernel = ops.reshape(kernel, (count, input_size, outputs * size))
        votes = ops.matmul(ops.transpose(self.widen(inputs), (1, 0, 2)), kernel)
        votes = ops.reshape(votes, (count, -1, outputs, size))
        return BuiltVotes(ops.transpose(votes, (1, 2, 0, 3)))
