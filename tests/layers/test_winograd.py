import keras
import pytest
import tensorflow as tf
from helpers import assert_close, normal

from keras_pscaps.layers import WinogradConv2D, winograd

PLAIN = {"filters": 64, "kernel_size": 3, "padding": "same", "use_bias": False}


def convolves_directly(layer, shape, training=True):
    layer.build(shape)
    call = tf.function(lambda x: layer(x, training=training))
    graph = call.get_concrete_function(tf.TensorSpec(shape)).graph
    return 'op: "Conv2D"' in str(graph.as_graph_def())


@pytest.mark.parametrize("shape", [(3, 7, 7, 64), (1, 8, 13, 72), (2, 22, 9, 64)])
def test_outputs_and_gradients_are_those_of_conv2d(shape):
    ours, stock = WinogradConv2D(**PLAIN), keras.layers.Conv2D(**PLAIN)
    assert not convolves_directly(ours, (None, *shape[1:]))
    stock.build(shape)
    stock.set_weights(ours.get_weights())
    x, upstream = tf.constant(normal(*shape)), tf.constant(normal(*shape[:3], 64, seed=1) / 10)

    def results(layer):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x, training=True)
        return y, *tape.gradient(y, [x, layer.kernel], upstream)

    for got, expected in zip(results(ours), results(stock), strict=True):
        assert_close(got, expected, 2e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": 1}, {"strides": 2}, {"dilation_rate": 2}, {"padding": "valid"},
        {"groups": 2}, {"use_bias": True}, {"activation": "relu"}, {"dtype": "mixed_bfloat16"},
        {"trainable": False}, {"filters": 16},
    ],
)  # fmt: skip
def test_any_other_convolution_is_left_to_keras(options):
    assert convolves_directly(WinogradConv2D(**PLAIN | options), (2, 8, 8, 64))


@pytest.mark.parametrize("size", [(None, None), (6, 8), (8, 40)])
def test_so_is_a_map_that_would_gain_nothing(size):
    assert convolves_directly(WinogradConv2D(**PLAIN), (2, *size, 64))


def test_so_are_inference_and_a_gpu(monkeypatch):
    assert convolves_directly(WinogradConv2D(**PLAIN), (2, 8, 8, 64), training=False)
    monkeypatch.setattr(winograd, "has_gpu", lambda: True)
    assert convolves_directly(WinogradConv2D(**PLAIN), (2, 8, 8, 64))


def test_a_replica_may_get_no_image():
    layer, x = WinogradConv2D(**PLAIN), tf.zeros((0, 8, 8, 64))
    layer.build(x.shape)

    @tf.function(input_signature=[tf.TensorSpec((None, 8, 8, 64))])
    def gradient(x):
        with tf.GradientTape() as tape:
            y = layer(x, training=True)
        return tape.gradient(y, layer.kernel)

    assert_close(gradient(x), tf.zeros(layer.kernel.shape))
