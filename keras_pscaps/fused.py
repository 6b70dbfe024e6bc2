"""TensorFlow's fused kernels. Callers check `AVAILABLE` and keep a `keras.ops` twin."""

import keras

from keras_pscaps.backends import BACKEND, Tensor

AVAILABLE = BACKEND == "tensorflow"

if AVAILABLE:
    import tensorflow as tf


def batch_norm(layer: keras.layers.BatchNormalization, inputs: Tensor, training: bool) -> Tensor:
    """Normalises channels-last images and, in training, updates the layer's moving statistics."""
    outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
        inputs,
        layer.gamma.value,
        layer.beta.value,
        layer.moving_mean.value,
        layer.moving_variance.value,
        epsilon=layer.epsilon,
        is_training=training,
        exponential_avg_factor=1 - layer.momentum if training else 1.0,
    )
    if training:
        if tf.distribute.has_strategy():
            # A short last batch can leave a replica with no image, and statistics of NaN.
            mean = tf.where(tf.size(inputs) > 0, mean, layer.moving_mean.value)
            variance = tf.where(tf.size(inputs) > 0, variance, layer.moving_variance.value)
        layer.moving_mean.assign(mean)
        layer.moving_variance.assign(variance)
    return outputs


def adam_step(
    variable: Tensor,
    gradient: Tensor,
    moments: tuple[keras.Variable, keras.Variable],
    rate: Tensor,
    betas: tuple[float, float],
    epsilon: float,
) -> None:
    """One Adam update in one op. `rate` already holds the bias correction."""
    if isinstance(variable, keras.Variable):
        variable = variable.value
    tf.raw_ops.ResourceApplyAdam(
        var=variable.handle,
        m=moments[0].value.handle,
        v=moments[1].value.handle,
        beta1_power=0.0,
        beta2_power=0.0,
        lr=rate,
        beta1=betas[0],
        beta2=betas[1],
        epsilon=epsilon,
        grad=tf.convert_to_tensor(gradient),
    )
