"""The paper's network as one would first write it: standard layers, votes built, no tuning."""

from typing import Any

import keras
from keras import layers, ops

from benchmarking import BATCH_SIZE, Referee, random_data


def route_built_votes(inputs: Any, kernel: Any) -> Any:
    votes = ops.einsum("bnd,mod->bnmo", inputs, kernel)
    centres = ops.sum(votes, axis=1, keepdims=True) / kernel.shape[0]
    for _ in range(3):
        logits = ops.sum(votes * ops.normalize(centres), axis=-1)
        centres = ops.sum(ops.softmax(logits)[..., None] * votes, axis=1, keepdims=True)
    norm = ops.norm(centres, axis=-1, keepdims=True)
    return (centres * norm / (1 + norm**2))[:, 0]


class Capsules(layers.Layer):
    def build(self, input_shape: Any) -> None:
        self.kernel = self.add_weight(shape=(10, 8, 32))

    def call(self, inputs: Any) -> Any:
        return ops.norm(route_built_votes(inputs, self.kernel), axis=-1)


def conv_bn(x: Any, filters: int, size: int = 3, stride: int = 1) -> Any:
    if stride > 1 and size > 1:
        x = layers.ZeroPadding2D(1)(x)
    x = layers.Conv2D(filters, size, stride, "same" if stride == 1 else "valid", use_bias=False)(x)
    return layers.BatchNormalization(momentum=0.9, epsilon=1e-5)(x)


def margin_loss(labels: Any, scores: Any) -> Any:
    missed, invented = ops.relu(0.9 - scores) ** 2, ops.relu(scores - 0.1) ** 2
    return ops.mean(labels * missed + 0.5 * (1 - labels) * invented, axis=-1)


def train(referee: Referee, shape: list[int]) -> None:
    images = keras.Input(shape)
    x = layers.ReLU()(conv_bn(layers.Rescaling(4 / 255, -2)(images), 16))
    for filters in (16, 32, 64):
        for block in range(3):
            stride = 2 if filters > 16 and block == 0 else 1
            y = conv_bn(layers.ReLU()(conv_bn(x, filters, 3, stride)), filters)
            x = layers.ReLU()(y + (x if stride == 1 else conv_bn(x, filters, 1, stride)))
    model = keras.Model(images, Capsules()(layers.Reshape((-1, 32))(x)))
    model.compile("adam", margin_loss)
    pixels, labels = random_data(BATCH_SIZE, shape)
    batch = pixels.astype("float32"), keras.utils.to_categorical(labels, 10).astype("float32")
    referee.repeat(lambda: model.train_on_batch(*batch), BATCH_SIZE)
