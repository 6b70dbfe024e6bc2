import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, normal

import keras_pscaps as kp


def descend(optimizer, shape, steps=3, dtype="float32"):
    variable = keras.Variable(normal(*shape), dtype=dtype)
    for step in range(steps):
        optimizer.apply([tf.constant(normal(*shape, seed=step + 1), dtype)], [variable])
    return variable.numpy()


# Only float32 takes TensorFlow's fused step.
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_conv_muon_is_adamw_for_other_weights(dtype):
    adamw = keras.optimizers.AdamW(0.01, weight_decay=0.1, beta_2=0.99, epsilon=1e-8)
    assert_close(
        descend(kp.ConvMuon(0.01, kernel_decay=0.1), (6, 5), dtype=dtype), descend(adamw, (6, 5))
    )


def test_conv_muon_steps_are_nearly_orthogonal():
    shape = (3, 3, 16, 16)
    step = (normal(*shape) - descend(kp.ConvMuon(1.0), shape, steps=1)).reshape(144, 16)
    singular_values = np.linalg.svd(step / (0.2 * 12), compute_uv=False)
    assert 0.6 < singular_values.min() < singular_values.max() < 1.25
    assert (step * normal(*shape, seed=1).reshape(144, 16)).sum() > 0


@pytest.mark.parametrize("steps", [1, 3, 5, 10])
@pytest.mark.parametrize("rank", [2, 16])
def test_conv_muon_takes_newton_schulz_steps_on_the_singular_values(steps, rank):
    gradient = normal(144, rank) @ normal(rank, 16, seed=1)
    left, values, right = np.linalg.svd(gradient.astype(float), full_matrices=False)
    values /= np.linalg.norm(values)
    for _ in range(steps):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    kernel = keras.Variable(np.zeros((3, 3, 16, 16), "float32"))
    optimizer = kp.ConvMuon(1 / (0.2 * 12), orthogonal_steps=steps)
    optimizer.apply([tf.reshape(gradient, kernel.shape)], [kernel])
    assert_close(-kernel.numpy().reshape(144, 16), left * values @ right, 5e-3)


def test_matrix_capsules_take_muon_as_one_matrix_when_their_layer_is_named():
    def singular_values(**options):
        layer = kp.ConvMatrixCapsule(4, name="capsules")
        layer([normal(1, 3, 3, 4, 4, 4), np.ones((1, 3, 3, 4), "float32")])
        before = layer.kernel.numpy()
        optimizer = kp.ConvMuon.from_config(kp.ConvMuon(1.0, **options).get_config())
        optimizer.apply([tf.constant(normal(36, 4, 4, 4))], [layer.kernel])
        step = (before - layer.kernel.numpy()).swapaxes(1, 2).reshape(144, 16)
        return np.linalg.svd(step / (0.2 * 12), compute_uv=False)

    named = singular_values(muon_layers=["capsules"])
    assert 0.6 < named.min() < named.max() < 1.25
    assert singular_values().min() > 2
