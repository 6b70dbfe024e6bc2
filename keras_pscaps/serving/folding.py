"""Folding batch normalisation into the convolution before it."""

import keras
import numpy as np
from keras import layers

from keras_pscaps.backends import Shape, Tensor
from keras_pscaps.models.info import find_layers
from keras_pscaps.models.precision import float32_layer, untrained_copy


class _Folded(keras.Layer):
    """Stands where a batch norm was, and takes the same call arguments."""

    def call(self, inputs: Tensor, training: bool | None = None, mask: Tensor = None) -> Tensor:
        return keras.ops.copy(inputs)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


def fold_batch_norm(model: keras.Model) -> keras.Model:
    """An inference-only float32 copy with the same scores, and no batch norm that can be folded."""
    norms = _norms_by_convolution(model)
    folded = {norm.name for norm in norms.values()}

    def copy_layer(layer: keras.Layer) -> keras.Layer:
        if layer.name in folded:
            return _Folded(name=layer.name)
        return float32_layer(layer, use_bias=True) if layer.name in norms else float32_layer(layer)

    copy = untrained_copy(model, copy_layer)
    for layer in model.layers:
        if layer.name in norms:
            copy.get_layer(layer.name).set_weights(_folded_weights(layer, norms[layer.name]))
        elif layer.weights and layer.name not in folded:
            copy.get_layer(layer.name).set_weights(layer.get_weights())
    return copy


def _norms_by_convolution(model: keras.Model) -> dict[str, layers.BatchNormalization]:
    readers = [id(x) for layer in model.layers for x in keras.tree.flatten(layer.input)]
    norms = {
        id(norm.input): norm
        for norm in find_layers(model, layers.BatchNormalization)
        if norm.axis in (-1, 3) and norm.center and norm.scale
    }
    return {
        conv.name: norms[id(conv.output)]
        for conv in find_layers(model, layers.Conv2D)
        if id(conv.output) in norms
        and readers.count(id(conv.output)) == 1
        and conv.activation is keras.activations.linear
    }


def _folded_weights(conv: layers.Conv2D, norm: layers.BatchNormalization) -> list[np.ndarray]:
    gamma, beta, mean, variance = norm.get_weights()
    kernel, *bias = conv.get_weights()
    factor = gamma / np.sqrt(variance + norm.epsilon)
    return [kernel * factor, beta + (sum(bias) - mean) * factor]
