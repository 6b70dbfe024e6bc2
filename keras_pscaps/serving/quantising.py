"""Marking a model's backbone for 8-bit arithmetic, which LiteRT's converter then carries out.

The head stays in float32, since 8 bits cannot hold a box's place or a capsule's length.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

from keras_pscaps.backends import Shape, Tensor
from keras_pscaps.errors import InputError
from keras_pscaps.inference import Runner
from keras_pscaps.layers import BestTurn, BestWindow, PixelNormalization
from keras_pscaps.models.backbones.base import FEATURES
from keras_pscaps.models.parts import Call, record_calls, replay
from keras_pscaps.models.precision import float32_layer
from keras_pscaps.serving.folding import Folded

_CONVOLUTIONS = (layers.Conv2D, layers.DepthwiseConv2D)
_ROUNDED = (PixelNormalization, *_CONVOLUTIONS, layers.Add, layers.ReLU, layers.Activation, Folded)
_FUSED_ACTIVATIONS = (keras.activations.relu, keras.activations.relu6)


class _Rounding(keras.Layer):
    def __init__(self, low: float, high: float) -> None:
        super().__init__()
        self.low, self.high = min(low, 0.0), max(high, 1e-3)

    def call(self, inputs: Tensor) -> Tensor:
        return tf.quantization.fake_quant_with_min_max_vars(inputs, self.low, self.high)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


class _RoundedHardSilu(_Rounding):
    """In steps that LiteRT's fast kernels take in 8 bits. They leave its own op to a slow one."""

    def call(self, inputs: Tensor) -> Tensor:
        rounded = tf.quantization.fake_quant_with_min_max_vars
        # The range does the clipping, since with a ReLU the converter would join the steps again.
        gate = rounded(inputs + rounded(3.0, 0.0, 3.0), 0.0, 6.0)
        sixfold = rounded(inputs * gate, 6 * self.low, 6 * self.high)
        return super().call(sixfold * rounded(1 / 6, 0.0, 1 / 6))


def _rounded_kernel(kernel: Tensor, reach: np.ndarray) -> Tensor:
    """Each output channel has a range of its own, and must lie along the last axis for that."""
    by_output = ops.reshape(kernel, (*kernel.shape[:2], -1, len(reach)))
    rounded = tf.quantization.fake_quant_with_min_max_vars_per_channel(
        by_output, -reach, reach, narrow_range=True
    )
    return ops.reshape(rounded, kernel.shape)


class _RoundedConv(layers.Conv2D):
    def convolution_op(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        return super().convolution_op(inputs, _rounded_kernel(kernel, self.reach))


class _RoundedDepthwise(layers.DepthwiseConv2D):
    def call(self, inputs: Tensor) -> Tensor:
        kernel = _rounded_kernel(self.kernel, self.reach)
        outputs = ops.depthwise_conv(
            inputs, kernel, self.strides, self.padding, dilation_rate=self.dilation_rate
        )
        return self.activation(outputs + self.bias if self.use_bias else outputs)


class _RoundedNormalization(PixelNormalization):
    """As a convolution in 8 bits. Three numbers at a time, LiteRT's arithmetic is slow."""

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        scale, offset = self.scale_and_offset()
        levels = tf.quantization.fake_quant_with_min_max_vars(self.levels(inputs), 0.0, 255.0)
        return ops.conv(levels, _rounded_kernel(np.diag(scale)[None, None], scale)) - offset


def _copy_as(kind: type[keras.Layer], layer: keras.Layer, input_shape: Shape) -> keras.Layer:
    copy = kind.from_config(layer.get_config())
    copy.build(input_shape)
    copy.set_weights(layer.get_weights())
    return copy


def _with_rounded_kernel(conv: keras.Layer, input_shape: Shape) -> keras.Layer:
    kind = _RoundedDepthwise if isinstance(conv, layers.DepthwiseConv2D) else _RoundedConv
    copy = _copy_as(kind, conv, input_shape)
    outputs = copy.compute_output_shape(input_shape)[-1]
    copy.reach = np.maximum(np.abs(conv.kernel.numpy()).reshape(-1, outputs).max(axis=0), 1e-6)
    return copy


def quantised(model: keras.Model, images: Sequence[np.ndarray]) -> keras.Model:
    """`model` has its batch norms folded. Each of `images` is a batch."""
    calls = record_calls(model)
    end = next((i + 1 for i, call in enumerate(calls) if call.layer.name == FEATURES), len(calls))
    convolutions = [i for i in range(end) if isinstance(calls[i].layer, _CONVOLUTIONS)]
    if not convolutions:
        raise InputError(f"{model.name!r} has no convolution to put in int8. Leave --int8 out.")
    start = _first_rounded_place(calls, convolutions)
    ranges = _ranges(model, [i for i in _rounded_places(calls[:end]) if i >= start], images)
    places = iter(range(len(calls)))

    def call(layer: Any, *args: Tensor, **kwargs: Tensor) -> Tensor:
        if (place := next(places)) < start:
            return layer(*args, **kwargs)
        if place in convolutions:
            layer = _with_rounded_kernel(layer, args[0].shape)
        elif isinstance(layer, PixelNormalization):
            layer = _copy_as(_RoundedNormalization, layer, args[0].shape)
        elif place in ranges and _activation_of(layer) is keras.activations.hard_silu:
            return _RoundedHardSilu(*ranges[place])(*args)
        elif isinstance(layer, BestWindow | BestTurn):
            # A detector's maps are read from these layers, so they must belong to one model alone.
            layer = float32_layer(layer)
        outputs = layer(*args, **kwargs)
        return _Rounding(*ranges[place])(outputs) if place in ranges else outputs

    inputs = keras.Input(model.inputs[0].shape[1:])
    return keras.Model(inputs, replay(model, inputs, call), name=model.name)


def _first_rounded_place(calls: list[Call], convolutions: list[int]) -> int:
    """A stem that feeds a depthwise block, as a MobileNet's does, stays in float32 with that block.

    Some of its channels span a fiftieth of the range that they would all share, and the depthwise
    kernels magnify just those.
    """
    are_depthwise = [isinstance(calls[i].layer, layers.DepthwiseConv2D) for i in convolutions[:4]]
    return convolutions[3] - 1 if are_depthwise == [False, True, False, False] else 0


def _rounded_places(calls: list[Call]) -> list[int]:
    fused = {id(call.inputs) for call in calls if _is_fused_into_its_input(call.layer)}
    return [
        place
        for place, call in enumerate(calls)
        if isinstance(call.layer, _ROUNDED) and id(call.outputs) not in fused
    ]


def _is_fused_into_its_input(layer: keras.Layer) -> bool:
    return isinstance(layer, layers.ReLU | Folded) or _activation_of(layer) in _FUSED_ACTIVATIONS


def _activation_of(layer: keras.Layer) -> Any:
    return layer.activation if isinstance(layer, layers.Activation) else None


def _ranges(
    model: keras.Model, places: list[int], images: Sequence[np.ndarray]
) -> dict[int, list[float]]:
    def extremes(batch: Tensor) -> Tensor:
        calls = record_calls(model, batch)
        outputs = (calls[place].outputs for place in places)
        return ops.stack([ops.stack([-ops.min(x), ops.max(x)]) for x in outputs])[None]

    runner = Runner(model, extremes)
    widest = np.concatenate([runner(batch) for batch in images]).max(axis=0)
    return dict(zip(places, (widest * [-1, 1]).tolist(), strict=True))
