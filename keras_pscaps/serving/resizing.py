"""Pillow's bilinear resizing in ops that LiteRT and ONNX have, as they lack TensorFlow's own."""

import tensorflow as tf

from keras_pscaps.backends import Tensor
from keras_pscaps.detection.scaling import RESIZING_GAP


def resized(image: Tensor, height: Tensor, width: Tensor) -> Tensor:
    """Scales (H, W, C). In shrinking, each new pixel weighs all the old ones that it covers."""
    columns = tf.transpose(_resized_rows(image, height), (1, 2, 0))
    return tf.transpose(_resized_rows(columns, width), (2, 0, 1))


def _resized_rows(image: Tensor, count: Tensor) -> Tensor:
    shape = tf.shape(image)
    rows = tf.cast(shape[0], tf.float32)
    step = rows / tf.cast(count, tf.float32)
    reach, block = tf.maximum(step, 1), tf.maximum(tf.floor(step / RESIZING_GAP), 1)
    centres = (tf.cast(tf.range(count), tf.float32)[:, None] + 0.5) * step
    span = tf.range(tf.math.ceil(2 * reach + block - 1))
    sources = tf.floor(centres - reach + 1 - block / 2) + span
    inside = tf.clip_by_value(sources, 0, rows - 1)
    # The rows of a block share the weight of its middle, and the last block may be short.
    first = block * tf.floor(inside / block)
    weights = tf.nn.relu(1 - tf.abs(first + block / 2 - centres) / reach)
    weights *= tf.cast(inside == sources, tf.float32) / tf.minimum(rows - first, block)
    weights /= tf.reduce_sum(weights, axis=1, keepdims=True)
    gathered = tf.gather(tf.reshape(image, (shape[0], -1)), tf.cast(inside, tf.int32))
    mixed = tf.reduce_sum(gathered * weights[..., None], axis=1)
    return tf.reshape(mixed, (count, shape[1], shape[2]))
