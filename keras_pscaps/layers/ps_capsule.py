from keras_pscaps.backends import Shape, Tensor, serializable
from keras_pscaps.layers.capsule import Capsule
from keras_pscaps.routing import SharedVotes


@serializable
class PSCapsule(Capsule):
    """Parameter-sharing capsules: one matrix per output capsule, for any number of inputs.

    Maps (B, N, in) to (B, M, out). The kernel is (M, out, in). See `Capsule` for the arguments.

    >>> tuple(PSCapsule(10, 8)(np.ones((2, 98, 32))).shape)
    (2, 10, 8)
    """

    def kernel_shape(self, input_shape: Shape) -> tuple[int, ...]:
        return self.num_capsules, self.capsule_dim, input_shape[-1]

    def votes(self, inputs: Tensor) -> SharedVotes:
        return SharedVotes(self.widen(inputs), self.widen(self.kernel))
