"""Capsules on any kind of data, whose padding casts no vote."""

import keras
import numpy as np
import pytest
from helpers import assert_close, normal, to_numpy

import keras_pscaps as kp

ROUTINGS = ["kmeans", kp.KMeansRouting(similarity="cosine"), "dynamic", "uniform", "attention"]
SENTENCE = np.arange(1, 9)[None]
PADDED = np.pad(SENTENCE, ((0, 0), (0, 40)))


def text_model(routing="kmeans"):
    words = keras.layers.Embedding(20, 16, "random_normal", mask_zero=True)
    start = keras.initializers.RandomNormal(stddev=1)
    capsules = [
        kp.PrimaryCapsReshape(8, gain=20),
        kp.Squash(),
        kp.PSCapsule(5, 8, routing, kernel_initializer=start),
    ]
    layers = [words, *capsules, kp.PSCapsule(3, 4), kp.CapsuleLength()]
    return keras.Sequential([keras.Input((None,), dtype="int32"), *layers])


@pytest.mark.filterwarnings("error:.*mask")
@pytest.mark.parametrize("routing", ROUTINGS, ids=str)
def test_a_sentence_scores_the_same_however_far_it_is_padded(routing):
    model = text_model(routing)
    assert to_numpy(model(SENTENCE)).max() > 1e-3
    assert_close(model(PADDED), model(SENTENCE), 1e-6)


def test_probam_weighs_each_token_and_no_padding():
    model = text_model()
    model.save("text.keras")
    weights = kp.probam(keras.models.load_model("text.keras"), PADDED)
    assert (weights.shape, weights.max(), weights[0, 8:].max()) == ((1, 48), 1, 0)
    assert_close(weights[:, :8], kp.probam(model, SENTENCE))


@pytest.mark.parametrize("positions", [(5,), (5, 2), (5, 2, 3)])
def test_sequences_images_and_volumes(positions):
    inputs = keras.Input((*[None] * len(positions), 8))
    capsules = kp.PrimaryCapsReshape(4)(keras.layers.Masking(9.0)(inputs))
    model = keras.Model(inputs, kp.PSCapsule(3, 4, return_couplings=True)(capsules))
    values = normal(2, *positions, 8)
    capsules, couplings = model(np.concatenate([values, np.full_like(values, 9)], axis=1))
    assert_close(capsules, model(values)[0])
    assert_close(to_numpy(couplings).sum(-1)[0], np.repeat([1, 0], 2 * np.prod(positions)))


@pytest.mark.parametrize("padding", ["valid", "same"])
def test_a_masked_border_of_a_map_of_capsules(padding):
    layers = [kp.ConvCapsule(2, 4, 3, 2, padding, input_dim=4), kp.PrimaryCapsReshape(4)]
    start = [keras.Input((None, None, 4)), keras.layers.Masking(9.0)]
    model, values = keras.Sequential([*start, *layers, kp.PSCapsule(3, 4)]), normal(1, 5, 6, 4)
    padded = np.pad(values, ((0, 0), (0, 4), (0, 3), (0, 0)), constant_values=9)
    assert_close(model(padded), model(values))


def test_masked_matrix_capsules_are_inactive():
    mask = keras.ops.convert_to_tensor([[[True, False]]])
    _, activations = kp.PrimaryMatrixCapsule(2)(normal(1, 1, 2, 4), mask=mask)
    assert (to_numpy(activations)[0, 0] > 0).tolist() == [[True, True], [False, False]]


def test_squash():
    assert_close(kp.Squash()(np.array([[3.0, 4.0]])), np.array([[0.6, 0.8]]) * 25 / 26)
