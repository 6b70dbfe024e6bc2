import inspect

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, noise, normal, to_numpy
from hypothesis import given
from hypothesis import strategies as st

import keras_pscaps as kp
from keras_pscaps import layers, routing

CAPSULES = [kp.PSCapsule, kp.FCCapsule]
ROUTINGS = [{}, {"similarity": "cosine"}, {"routing": "dynamic"}, {"routing": "uniform"}]


@pytest.mark.parametrize("options", ROUTINGS)
@pytest.mark.parametrize("kind", CAPSULES)
def test_zero_capsules_have_finite_gradients(kind, options):
    layer, inputs = kind(3, 4, **options), tf.zeros((1, 5, 6))
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        loss = kp.MarginLoss()([1], kp.CapsuleLength()(layer(inputs)))
    assert_close(loss, 0.81 / 3)
    assert all(np.isfinite(g).all() for g in tape.gradient(loss, [inputs, layer.kernel]))


@given(st.tuples(*[st.integers(1, 5)] * 4), st.sampled_from(ROUTINGS))
def test_shared_votes_equal_built_votes(sizes, options):
    batch, inputs, outputs, size = sizes
    x = normal(batch, inputs, 3)
    shared, full = (kind(outputs, size, return_couplings=True, **options) for kind in CAPSULES)
    shared.build(x.shape)
    full.build(x.shape)
    full.kernel.assign(np.repeat(shared.kernel.numpy()[:, None], inputs, axis=1))
    for ours, theirs in zip(shared(x), full(x), strict=True):
        assert_close(ours, theirs, 1e-4)


@pytest.mark.parametrize("route", [routing.kmeans_routing, routing.dynamic_routing])
def test_many_outputs_route_as_built_votes_do(route):
    inputs, kernel = tf.constant(normal(2, 9, 3)), tf.constant(normal(20, 4, 3, seed=1))

    def results(make_votes):
        with tf.GradientTape() as tape:
            tape.watch([inputs, kernel])
            capsules, couplings = route(make_votes(), 3)
        return capsules, couplings, *tape.gradient(capsules, [inputs, kernel])

    shared = results(lambda: routing.SharedVotes(inputs, kernel))
    built = results(lambda: routing.BuiltVotes(tf.einsum("bnd,mod->bmno", inputs, kernel)))
    for ours, theirs in zip(shared, built, strict=True):
        assert_close(ours, theirs, 1e-4)


@pytest.mark.parametrize("name", ["kmeans", "dynamic", "uniform", "attention"])
def test_ps_never_builds_the_votes(name):
    layer, x = kp.PSCapsule(7, 8, routing=name), normal(2, 101, 4)
    layer.build(x.shape)

    @tf.function
    def gradients(x):
        return tf.gradients(layer(x), [x, layer.kernel.value])

    graph = gradients.get_concrete_function(x).graph
    sizes = [t.shape.num_elements() or 0 for op in graph.get_operations() for t in op.outputs]
    assert max(sizes) <= 2 * 101 * 7


def test_uniform_routing_is_the_squashed_mean_vote():
    layer, x = kp.PSCapsule(4, 2, "uniform", return_couplings=True), normal(1, 5, 3)
    capsules, couplings = layer(x)
    total = np.einsum("bnd,mod->bmo", x, layer.kernel.numpy()) / 4
    norm = np.linalg.norm(total, axis=-1, keepdims=True)
    assert_close(capsules, total * norm / (1 + norm**2))
    assert_close(couplings, np.full((1, 5, 4), 0.25))


@pytest.mark.parametrize("kind", CAPSULES)
def test_config_keeps_every_argument(kind):
    arguments = {
        "num_capsules": 3,
        "capsule_dim": 5,
        "routing": "kmeans",
        "iterations": 2,
        "similarity": "cosine",
        "return_couplings": True,
        "kernel_initializer": keras.initializers.Constant(0.5),
        "kernel_regularizer": keras.regularizers.L2(0.1),
        "kernel_constraint": keras.constraints.NonNeg(),
    }
    assert set(inspect.signature(kind).parameters) == {*arguments, "kwargs"}
    copy = kind.from_config(kind(**arguments).get_config())
    copy(normal(1, 2, 3))
    assert copy.get_config().keys() >= arguments.keys()
    assert all(getattr(copy, k) == v for k, v in arguments.items() if not k.startswith("kernel"))
    assert_close(copy.losses[0], 0.1 * 0.25 * np.prod(copy.kernel.shape))
    assert isinstance(copy.kernel.constraint, keras.constraints.NonNeg)
    assert kind.from_config(kind(2, 2, "dynamic").get_config()).routing == "dynamic"


def test_stacked_capsules_train_and_reload():
    model = keras.Sequential([
        keras.Input((None, None, 8)),
        kp.PrimaryCapsReshape(4, gain=0.5, squash=True),
        kp.PSCapsule(6, 4),
        kp.FCCapsule(3, 5, "dynamic"),
        kp.CapsuleLength(),
    ])  # fmt: skip
    model.compile(keras.optimizers.Adam(0.05), kp.MarginLoss(0.8, 0.2, 0.4))
    x, y = normal(9, 2, 3, 8), np.arange(9) % 3
    losses = [model.train_on_batch(x, y) for _ in range(60)]
    assert losses[-1] < losses[0] / 2
    model.save("model.keras")
    loaded = keras.models.load_model("model.keras")
    assert_close(loaded(x[:1]), model(x[:1]))
    assert loaded.loss.get_config() == model.loss.get_config()


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
@pytest.mark.parametrize("kind", CAPSULES)
def test_routing_stays_in_float32(kind, policy):
    x, plain, mixed = 300 * normal(2, 5, 4), kind(3, 4), kind(3, 4, dtype=policy)
    expected = plain(x)
    mixed.build(x.shape)
    mixed.set_weights(plain.get_weights())
    assert_close(mixed(x), expected, 1e-6)
    assert mixed(keras.Input((5, 4))).dtype == "float32"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: kp.PSCapsule(3, 4, routing="em"), "dynamic, kmeans, .*uniform"),
        (lambda: kp.PSCapsule(3, 4, iterations=0), "iterations"),
        (lambda: kp.PSCapsule(3, 4, "dynamic", similarity="cosine"), "kmeans"),
        (lambda: kp.PSCapsule(3, 4)(normal(1, 2, 2, 4)), "PrimaryCapsReshape"),
        (lambda: kp.FCCapsule(3, 4)(keras.Input((None, 4))), "use PSCapsule"),
        (lambda: kp.PrimaryCapsReshape()(normal(1, 2, 2, 48)), "multiple"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@given(st.integers(1, 13), st.integers(1, 13))
def test_adaptive_pool_bins(height, width):
    def bins(side):
        return [slice(i * side // 4, -(-(i + 1) * side // 4)) for i in range(4)]

    x = normal(1, height, width, 2)
    expected = [[x[0, r, c].mean(axis=(0, 1)) for c in bins(width)] for r in bins(height)]
    assert_close(layers.AdaptiveAveragePool()(x)[0], np.array(expected))


def test_fused_batch_norm_matches_keras():
    x = 3 + 2 * normal(16, 9, 9, 4)
    ours, stock = (
        kind(momentum=0.9)
        for kind in (layers.FusedBatchNormalization, keras.layers.BatchNormalization)
    )
    for training in (True, False):
        assert_close(ours(x, training=training), stock(x, training=training), 2e-3)
    assert_close(ours.moving_mean, stock.moving_mean)
    ours.trainable = False
    assert_close(ours(x, training=True), ours(x, training=False))


def test_contrast_gate_opens_only_near_detail():
    image = np.full((1, 32, 48, 3), 90.0) + noise(1, 32, 48, 3) % 4
    image[0, 8, 32, 1] = 200
    gate = to_numpy(layers.ContrastGate(4, threshold=6)([np.ones((1, 8, 12, 1)), image]))[0, ..., 0]
    assert gate[2, 8] == 1
    assert gate.sum() == 1
