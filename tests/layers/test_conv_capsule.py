import keras
import numpy as np
import pytest
from helpers import assert_close, normal

import keras_pscaps as kp


@pytest.mark.parametrize("routing", ["kmeans", "dynamic", "uniform", "attention"])
def test_each_window_is_a_fully_connected_layer(routing):
    x, conv = normal(2, 5, 8, 2, 3), kp.ConvCapsule(4, 5, 3, 2, routing=routing)
    outputs, full = conv(x), kp.FCCapsule(4, 5, routing)
    full.build((2, 18, 3))
    full.set_weights(conv.get_weights())
    assert outputs.shape == (2, 2, 3, 4, 5)
    assert_close(outputs[:, 1, 2], full(x[:, 2:5, 4:7].reshape(2, 18, 3)))


def test_a_stack_takes_a_feature_map_of_any_size():
    model = keras.Sequential([
        keras.Input((None, None, 8)),
        kp.ConvCapsule(3, 4, 2, padding="same", input_dim=4),
        kp.ConvCapsule(2, 4, 3, strides=2),
        kp.PrimaryCapsReshape(4),
        kp.PSCapsule(5, 2),
    ])  # fmt: skip
    assert model.layers[0](normal(1, 3, 7, 8)).shape == (1, 3, 7, 3, 4)
    assert np.isfinite(model.predict_on_batch(normal(1, 3, 7, 8))).all()
    with pytest.raises(ValueError, match="`input_dim`"):
        kp.ConvCapsule(3, 4)(normal(1, 5, 5, 8))
