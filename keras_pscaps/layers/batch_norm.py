import keras

from keras_pscaps import fused
from keras_pscaps.backends import Tensor, serializable


@serializable
class FusedBatchNormalization(keras.layers.BatchNormalization):
    """`BatchNormalization` that runs as one op on TensorFlow, with the same weights and config.

    The fused op tracks the unbiased variance, as PyTorch does; Keras tracks the biased one.
    """

    def call(self, inputs: Tensor, training: bool | None = None, mask: Tensor = None) -> Tensor:
        fusable = (
            fused.AVAILABLE
            and len(inputs.shape) == 4
            and self.axis in (-1, 3)
            and self.variable_dtype == "float32"
            and self.center
            and self.scale
            and not self.synchronized
            and not getattr(self, "renorm", False)
            and mask is None
        )
        if not fusable:
            return super().call(inputs, training=training, mask=mask)
        inputs = keras.ops.cast(inputs, self.compute_dtype)
        return fused.batch_norm(self, inputs, bool(training and self.trainable))
