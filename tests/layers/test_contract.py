"""What every capsule layer promises. `test_backends.py` runs this on JAX and PyTorch too."""

import keras
import numpy as np
import pytest
from helpers import assert_close, at_once, gradient, normal, to_numpy
from keras import ops, tree

import keras_pscaps as kp
from keras_pscaps import layers
from keras_pscaps.backends import BACKEND

MATRICES = ((5, 4, 2, 4, 4), (5, 4, 2))
CASES = {
    "ps": (lambda **k: kp.PSCapsule(3, 4, **k), [(5, 6)]),
    "ps, own object": (lambda **k: kp.PSCapsule(3, 4, kp.DynamicRouting(2), **k), [(5, 6)]),
    "fc, attention": (lambda **k: kp.FCCapsule(3, 4, "attention", **k), [(5, 6)]),
    "window": (lambda **k: kp.WindowCapsule(3, 4, input_dim=2, **k), [(3, 4, 4)]),
    "conv": (lambda **k: kp.ConvCapsule(3, 4, strides=2, routing="dynamic", **k), [(5, 6, 2, 3)]),
    "primary matrix": (lambda **k: kp.PrimaryMatrixCapsule(2, **k), [(3, 4, 5)]),
    "conv matrix": (lambda **k: kp.ConvMatrixCapsule(3, iterations=2, **k), MATRICES),
    "class matrix": (lambda **k: kp.ClassMatrixCapsule(3, iterations=2, **k), MATRICES),
    "agreement": (lambda **k: kp.Agreement(8, 0.5, 32, **k), [(4, 5, 6)]),
    "turned copies": (lambda **k: layers.TurnedCopies(4, **k), [(5, 6, 1)]),
}


def one_or_all(parts):
    return parts[0] if len(parts) == 1 else tuple(parts)


@pytest.mark.parametrize("case", CASES)
def test_shapes_gradients_precision_saving_and_xla(case):
    make, shapes = CASES[case]
    values = [np.abs(normal(2, *shape, seed=len(shape))) / 2 for shape in shapes]
    inputs, layer = one_or_all([keras.Input(shape) for shape in shapes]), make()
    model = keras.Model(inputs, layer(inputs))
    outputs = tree.flatten(at_once(model)(one_or_all(values)))
    for declared, output in zip(model.outputs, outputs, strict=True):
        assert declared.shape[1:] == tuple(output.shape[1:])

    def first_output(x):
        return tree.flatten(layer(one_or_all([x, *map(ops.convert_to_tensor, values[1:])])))[0]

    slopes = gradient(first_output, ops.convert_to_tensor(values[0]))
    assert 0 < np.abs(to_numpy(slopes)).max() < np.inf

    mixed = make(dtype="mixed_float16")
    mixed(inputs)
    mixed.set_weights(layer.get_weights())
    model.save("model.keras")
    loaded = keras.models.load_model("model.keras")
    loaded.compile(jit_compile=BACKEND != "torch")
    for run in (at_once(mixed), loaded.predict_on_batch):
        for again, expected in zip(tree.flatten(run(one_or_all(values))), outputs, strict=True):
            assert_close(again, expected, 1e-4)
