"""EM routing against another implementation, and the mistakes that other ports have made."""

import keras
import numpy as np
import pytest
from helpers import ROOT, assert_close, at_once, gradient, normal, to_numpy
from keras import ops

import keras_pscaps as kp
from keras_pscaps.backends import pullback

REFERENCE = np.load(ROOT / "tests/reference/em_routing.npz")
PLAIN = {"variance_floor": 0, "cost_scale": 1, "beta_a_gain": 1}


def capsules(height, width, types, batch=1):
    return normal(batch, height, width, types, 4, 4), np.full(
        (batch, height, width, types), 0.5, "f"
    )


@pytest.mark.parametrize("iterations", [1, 2, 3])
def test_parity_with_gradients(iterations):
    case = {k[5:]: REFERENCE[k].astype("float32") for k in REFERENCE if f"em_{iterations}/" in k}
    # One window over the whole map is a fully connected layer.
    poses, kernel = map(
        ops.convert_to_tensor, (case["poses"].reshape(2, 3, 3, 8, 4, 4), case["kernel"])
    )
    activations = ops.convert_to_tensor(case["activations"].reshape(2, 3, 3, 8))
    layer = kp.ConvMatrixCapsule(5, iterations=iterations, return_couplings=True, **PLAIN)
    layer.build([poses.shape, activations.shape])
    layer.set_weights([case[name] for name in ("kernel", "beta_u", "beta_a")])
    names = ("out_poses", "out_activations", "couplings")
    for name, output in zip(names, at_once(layer)((poses, activations)), strict=True):
        assert_close(output[:, 0, 0], case[name])

    def loss(poses, kernel):
        with keras.StatelessScope() as scope:
            scope.add_update((layer.kernel, kernel))
            parents, active, _ = layer((poses, activations))
            return ops.sum(active) + ops.sum(ops.square(parents)) / 2

    by_poses = gradient(lambda x: loss(x, kernel), poses)
    assert_close(ops.reshape(by_poses, (2, 72, 4, 4)), case["grad_poses"])
    assert_close(gradient(lambda x: loss(poses, x), kernel), case["grad_kernel"])


@pytest.mark.parametrize(("strides", "iterations"), [(1, 1), (1, 3), (2, 3)])
def test_parents_at_different_positions_compete_for_a_child(strides, iterations):
    layer = kp.ConvMatrixCapsule(3, 3, strides, iterations=iterations, return_couplings=True)
    couplings = to_numpy(layer(capsules(5, 7, 2))[2])[0]
    given = np.zeros((5, 7, 2))
    for row, column in np.ndindex(couplings.shape[:2]):
        window = np.s_[row * strides : row * strides + 3, column * strides : column * strides + 3]
        given[window] += couplings[row, column].sum(axis=-1).reshape(3, 3, 2)
    assert_close(given, np.ones((5, 7, 2)))


def test_a_parent_with_one_child_has_the_floor_for_a_variance():
    layer, (poses, activations) = kp.ClassMatrixCapsule(1, iterations=1), capsules(1, 1, 1)
    output, backward = pullback(
        lambda x: layer((x, ops.convert_to_tensor(activations)))[1], ops.convert_to_tensor(poses)
    )
    cost = 100 * 0.5 * 16 * np.log(5e-4) / 2
    assert_close(output, np.array([[1 / (1 + np.exp(0.01 * 0.05 * cost))]]))
    assert np.isfinite(to_numpy(backward(ops.ones_like(output)))).all()


def test_added_variance_shares_a_child_among_its_parents():
    def largest_share(added_variance):
        layer = kp.ClassMatrixCapsule(4, return_couplings=True, added_variance=added_variance)
        layer = kp.ClassMatrixCapsule.from_config(layer.get_config())
        layer(inputs := capsules(2, 2, 4))
        # Each backend would draw another kernel from one seed.
        layer.kernel.assign(np.eye(4) + 0.3 * normal(*layer.kernel.shape, seed=1))
        return to_numpy(layer(inputs)[2]).max(axis=-1).mean()

    assert largest_share(0) > 0.9
    assert largest_share(100) < 0.35


def test_an_activation_does_not_depend_on_the_number_of_children():
    layer, (poses, activations) = kp.ClassMatrixCapsule(3, False), capsules(2, 2, 4)
    few = layer((poses / 2, activations))[1]
    many = layer((np.tile(poses / 2, (1, 4, 4, 1, 1, 1)), np.tile(activations, (1, 4, 4, 1))))[1]
    assert np.abs(to_numpy(few) - 0.5).min() > 0.01
    assert_close(many, few, 1e-4)


def test_a_small_step_of_beta_a_moves_the_activation():
    layer, inputs = kp.ClassMatrixCapsule(2), capsules(2, 2, 4)
    before = to_numpy(layer(inputs)[1])
    layer.beta_a.assign(np.full(2, 0.01))
    assert (to_numpy(layer(inputs)[1]) - before).min() > 0.01


def test_coordinate_addition_reports_where_the_active_child_is():
    poses, activations = (np.zeros_like(part) for part in capsules(4, 5, 1))
    activations[0, 1, 3] = 1
    expected = np.zeros((4, 4))
    expected[:2, 3] = 1.5 / 4, 3.5 / 5
    assert_close(kp.ClassMatrixCapsule(1)((poses, activations))[0][0, 0], expected)


def test_the_spread_loss_and_its_rising_margin():
    scores, layer = np.array([[0.6, 0.5, 0.1]], "float32"), kp.RisingMargin(steps=2)
    assert_close(kp.SpreadLoss(0.9)([0], scores), 0.8**2 + 0.4**2)
    for margin in (0.2, 0.55, 0.9, 0.9):
        loss = kp.SpreadLoss(0.9)([0], layer(scores, training=True))
        assert_close(loss * (margin / 0.9) ** 2, kp.SpreadLoss(margin)([0], scores))
    assert_close(kp.RisingMargin(2)(scores), scores)


def test_inputs_that_are_no_matrix_capsules_are_refused():
    with pytest.raises(ValueError, match="PrimaryMatrixCapsule"):
        kp.ConvMatrixCapsule(2)(normal(1, 5, 5, 16))
    with pytest.raises(ValueError, match="smaller `kernel_size`"):
        kp.ConvMatrixCapsule(2)(capsules(2, 5, 1))
