import keras
import numpy as np
import pytest
from helpers import assert_close, normal, scores_of, to_numpy

import keras_pscaps as kp


def test_inside_and_under_another_routing(mnist_model, digits):
    images = digits[0][:2]
    inside = kp.look_inside(mnist_model, images)
    assert (inside.primary.shape, inside.positions) == ((2, 98, 32), (7, 7))
    assert_close(np.linalg.norm(inside.capsules, axis=-1), scores_of(mnist_model, images))
    assert_close(inside.couplings.sum(axis=-1), np.ones((2, 3, 98)))
    once = kp.with_routing(mnist_model, iterations=1)
    assert_close(kp.look_inside(once, images).couplings, inside.couplings[:, :1])
    assert np.abs(inside.couplings[:, 0] - inside.couplings[:, 2]).max() > 1e-3
    assert (kp.model_info(once)["iterations"], kp.model_info(mnist_model)["iterations"]) == (1, 3)
    kp.save_inside_plot(inside, "inside.png")


def stacked(routing="kmeans"):
    capsules = [kp.PSCapsule(4, 4, routing), kp.FCCapsule(3, 4, routing), kp.CapsuleLength()]
    return keras.Sequential([keras.Input((2, 3, 4)), kp.PrimaryCapsReshape(4, 9), *capsules])


def test_the_same_weights_under_another_routing():
    model, expected, values = stacked("attention"), stacked("dynamic"), 50 * normal(2, 2, 3, 4)
    expected.set_weights([w for w in model.get_weights() if w.ndim > 2])
    assert_close(kp.with_routing(model, "dynamic")(values), expected(values))
    with pytest.raises(kp.InputError, match="does not iterate"):
        kp.with_routing(model, iterations=2)


def test_probam_follows_stacked_layers():
    model, values = stacked(), normal(2, 2, 3, 4)
    first, last = (kp.look_inside(model, values, i).couplings[:, -1] for i in (0, -1))
    heat = (first @ last @ to_numpy(model(values))[..., None]).reshape(2, 2, 3)
    heat -= heat.min(axis=(1, 2), keepdims=True)
    assert_close(kp.probam(model, values), heat / heat.max(axis=(1, 2), keepdims=True), 1e-3)


@pytest.mark.parametrize(("padding", "side"), [("valid", 2), ("same", 3)])
def test_probam_follows_a_conv_capsule_to_its_inputs(padding, side):
    slid = kp.ConvCapsule(2, 4, 3, 2, padding, input_dim=2, kernel_initializer="he_normal")
    head = [kp.PrimaryCapsReshape(4, 9), kp.PSCapsule(3, 4), kp.CapsuleLength()]
    model, values = keras.Sequential([keras.Input((5, 5, 4)), slid, *head]), 9 * normal(2, 5, 5, 4)
    last = kp.look_inside(model, values).couplings[:, -1]
    above = (last @ to_numpy(model(values))[..., None]).reshape(2, side, side, 2, 1)
    twin = kp.ConvCapsule.from_config(slid.get_config() | {"return_couplings": True})
    twin.build(values.shape)
    twin.set_weights(slid.get_weights())
    handed = (to_numpy(twin(values)[1]) @ above).reshape(2, side, side, 3, 3, 2).sum(axis=-1)
    heat = np.zeros((2, 7, 7))
    for y, x in np.ndindex(side, side):
        heat[:, 2 * y : 2 * y + 3, 2 * x : 2 * x + 3] += handed[:, y, x]
    heat = heat[:, 1:6, 1:6] if padding == "same" else heat[:, :5, :5]
    heat -= heat.min(axis=(1, 2), keepdims=True)
    assert_close(kp.probam(model, values), heat / heat.max(axis=(1, 2), keepdims=True), 1e-3)


def test_a_routing_cannot_be_changed_behind_the_models_back():
    given = kp.KMeansRouting(2)
    layer = kp.PSCapsule(3, 4, given)
    given.iterations = 5
    assert layer.iterations == layer.algorithm.iterations == 2
    for target in (layer, layer.routing, kp.ClassMatrixCapsule(3)):
        with pytest.raises(kp.InputError, match="with_routing"):
            target.iterations = 1
