"""Agreement with the authors' implementation. `test_backends.py` runs this on every backend."""

import keras
import numpy as np
import pytest
from helpers import (
    NETWORK,
    ROUTING,
    assert_close,
    at_once,
    gradient,
    reference_model,
    scores_of,
    to_numpy,
)

import keras_pscaps as kp
from keras_pscaps.explain.explainer import Explainer

ROUTINGS = {
    "kmeans_dot": {},
    "kmeans_cosine": {"similarity": "cosine"},
    "dynamic": {"routing": "dynamic"},
}
PUBLISHED_COUNTS = {
    "ps": (274_096, 274_384, 500_560),
    "fc": (353_456, 353_744, 579_920),
    "cnn": (536_506, 536_794, 762_970),
}
COUNT_COLUMNS = {"mnist": 0, "fashion_mnist": 0, "svhn": 1, "cifar10": 1, "stl10": 2}


@pytest.mark.parametrize("routing", ROUTINGS)
@pytest.mark.parametrize("kind", ["ps", "fc"])
def test_capsules_couplings_and_gradients(kind, routing):
    case = {key.split("/")[1]: ROUTING[key] for key in ROUTING if f"{kind}_{routing}/" in key}
    inputs, kernel = (
        keras.ops.convert_to_tensor(case[key].astype("float32")) for key in ("inputs", "kernel")
    )
    count, size = case["capsules"].shape[1:]
    layer = (kp.PSCapsule if kind == "ps" else kp.FCCapsule)(
        count, size, iterations=int(case["iterations"]), return_couplings=True, **ROUTINGS[routing]
    )
    layer.build(inputs.shape)
    layer.kernel.assign(kernel)
    capsules, couplings = layer(inputs)
    assert_close(capsules, case["capsules"])
    assert_close(couplings, case["couplings"])

    def loss(inputs, kernel):
        with keras.StatelessScope() as scope:
            scope.add_update((layer.kernel, kernel))
            return count * kp.MarginLoss()(case["labels"], kp.CapsuleLength()(layer(inputs)[0]))

    assert_close(loss(inputs, kernel), case["loss"])
    assert_close(gradient(lambda x: loss(x, kernel), inputs), case["grad_inputs"])
    assert_close(gradient(lambda x: loss(inputs, x), kernel), case["grad_kernel"])


@pytest.mark.parametrize("head", ["ps", "fc", "cnn"])
def test_whole_network(head):
    model = reference_model(head)
    for kind in ("singles", "pairs"):
        images = NETWORK[kind]
        assert_close(at_once(model)(images), NETWORK[f"{head}/{kind}/scores"], 1e-4)
        if head == "cnn":
            continue
        small = NETWORK[f"{head}/{kind}/probam"].astype("float32")
        tensor = keras.ops.convert_to_tensor(images.astype("float32"))
        assert_close(at_once(Explainer(model))(tensor)["heatmap"], small, 1e-4)
        large = to_numpy(keras.ops.image.resize(small[..., None], images.shape[1:3]))[..., 0]
        large = large - large.min(axis=(1, 2), keepdims=True)
        assert_close(kp.probam(model, images), large / large.max(axis=(1, 2), keepdims=True), 1e-3)


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="the same on every backend")
@pytest.mark.parametrize("dataset", COUNT_COLUMNS)
@pytest.mark.parametrize("head", PUBLISHED_COUNTS)
def test_published_parameter_counts(head, dataset):
    for recipe in ("tuned", "paper") if dataset == "mnist" else ("tuned",):
        model = kp.build_model(head, dataset, recipe=recipe)
        count = sum(np.prod(weight.shape) for weight in model.trainable_weights)
        assert count == PUBLISHED_COUNTS[head][COUNT_COLUMNS[dataset]]


def test_folded_batch_norm_keeps_parity():
    from keras_pscaps.serving.folding import fold_batch_norm

    folded = fold_batch_norm(reference_model("ps"))
    assert not any(isinstance(x, keras.layers.BatchNormalization) for x in folded.layers)
    assert_close(scores_of(folded, NETWORK["pairs"]), NETWORK["ps/pairs/scores"], 1e-4)
