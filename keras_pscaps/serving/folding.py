"""Folding batch normalisation into the convolution before it."""

from collections import Counter

import keras
import numpy as np
from keras import layers

from keras_pscaps.backends import Shape, Tensor
from keras_pscaps.models.parts import all_layers, record_calls
from keras_pscaps.models.precision import float32_layer, untrained_copy

_CONVOLUTIONS = (layers.Conv2D, layers.DepthwiseConv2D, layers.SeparableConv2D)


class Folded(keras.Layer):
    """Stands where a batch norm was, and takes the same call arguments."""

    def call(self, inputs: Tensor, training: bool | None = None, mask: Tensor = None) -> Tensor:
        return keras.ops.copy(inputs)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


def fold_batch_norm(model: keras.Model) -> keras.Model:
    """An inference-only float32 copy with the same scores, and no batch norm that can be folded."""
    norms = _norms_by_convolution(model)
    folded, copies = {id(norm) for norm in norms.values()}, {}

    def copy_layer(layer: keras.Layer) -> keras.Layer:
        if id(layer) in folded:
            return Folded(name=layer.name)
        copies[id(layer)] = float32_layer(
            layer, **({"use_bias": True} if id(layer) in norms else {})
        )
        return copies[id(layer)]

    copy = untrained_copy(model, copy_layer)
    for layer in all_layers(model):
        if id(layer) in norms:
            copies[id(layer)].set_weights(_folded_weights(layer, norms[id(layer)]))
        elif layer.weights and id(layer) not in folded:
            copies[id(layer)].set_weights(layer.get_weights())
    return copy


def _norms_by_convolution(model: keras.Model) -> dict[int, layers.BatchNormalization]:
    calls = record_calls(model)
    readers = Counter(id(x) for call in calls for x in keras.tree.flatten(call.inputs))
    uses = Counter(id(call.layer) for call in calls)
    once = [call for call in calls if uses[id(call.layer)] == 1]
    norms = {
        id(inputs): norm
        for norm, inputs, _ in once
        if isinstance(norm, layers.BatchNormalization)
        and norm.axis in (-1, 3)
        and norm.center
        and norm.scale
    }
    return {
        id(conv): norms[id(outputs)]
        for conv, _, outputs in once
        if isinstance(conv, _CONVOLUTIONS)
        and id(outputs) in norms
        and readers[id(outputs)] == 1
        and conv.activation is keras.activations.linear
    }


def _folded_weights(conv: keras.Layer, norm: layers.BatchNormalization) -> list[np.ndarray]:
    gamma, beta, mean, variance = norm.get_weights()
    weights = conv.get_weights()
    bias = weights.pop() if conv.use_bias else 0
    factor = gamma / np.sqrt(variance + norm.epsilon)
    # A depthwise kernel has its output channels on two axes: each input's, times a multiplier.
    outputs = weights[-1].shape[2:] if isinstance(conv, layers.DepthwiseConv2D) else -1
    return [*weights[:-1], weights[-1] * factor.reshape(outputs), beta + (bias - mean) * factor]
