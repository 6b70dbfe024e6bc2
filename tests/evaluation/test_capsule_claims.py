"""Overlap, affine changes, attacks and unseen viewpoints."""

import json

import keras
import numpy as np
import pytest
from helpers import assert_close, noise

import keras_pscaps as kp
from keras_pscaps.data.split import Split
from keras_pscaps.evaluation.attacks import Attacker
from keras_pscaps.evaluation.unseen import overlapping_pairs


def test_an_overlap_is_two_classes_shifted_added_and_clipped():
    images, labels = np.zeros((40, 9, 9, 1), np.uint8), np.arange(40) % 2
    images[:, 4, 4, 0] = 100 + 100 * labels
    pairs, both = overlapping_pairs(Split(images, labels), 2, border=4).arrays()
    assert (pairs.shape[1:], both.min()) == ((17, 17, 1), 1)
    assert set(pairs.sum(axis=(1, 2, 3))) <= {300, 255}
    assert {*np.nonzero(pairs)[1]} == {*range(4, 13)}


@pytest.mark.parametrize("steps", [1, 10])
def test_an_attack_on_a_linear_model_moves_each_pixel_by_its_reach(steps):
    model = keras.Sequential(
        [keras.Input((1, 3, 1)), keras.layers.Flatten(), keras.layers.Dense(2)]
    )
    model.set_weights([np.array([[1, 0], [0, 1], [0, 1]]), np.zeros(2)])
    singles = Split(np.array([100, 100, 250], np.uint8).reshape(1, 1, 3, 1), np.array([0]))
    assert_close(
        Attacker(model).misleading(singles, 20 / 255, steps).ravel(), np.array([80, 120, 255])
    )


@pytest.mark.slow
def test_the_command_scores_a_trained_model(cli, digits):
    np.savez("few.npz", x=digits[0][:40], y=digits[1][:40])
    tests = ["--overlap", "--affine", "--attack-from", "mnist", "--epsilon", 0.3, "--limit", 20]
    printed = cli(
        "evaluate", "--model", "mnist", "--data", "few.npz", "--split", "all", *tests, "--json"
    )
    scores = json.loads(printed[1])
    assert scores["iterated"] == scores["iterated_transferred"] < 0.2 < scores["affine"]
    assert 0 < scores["overlap"] < scores["ta"]


def test_an_attack_is_not_transferred_from_a_model_of_other_classes(mnist_model, digits):
    other = kp.build_model("gap", "fashion_mnist", depth=1)
    with pytest.raises(kp.InputError, match="same classes"):
        kp.evaluate_attacks(mnist_model, digits, source=other)


def test_unseen_viewpoints_split_by_angle():
    angles = np.tile([0, 40, 90, 180, 330], 2)
    images = np.ones((10, 4, 4)) * angles[:, None, None] // 2
    np.savez(
        "turntable.npz", images=images.astype(np.uint8), labels=np.arange(10) // 5, angles=angles
    )
    data = kp.load_dataset("turntable.npz", viewpoints=50)
    seen = {name: {*(2 * data.arrays(name)[0].astype(int)).ravel()} for name in data.splits}
    assert seen == {"train": {0, 40, 330}, "test": {90, 180}}
    np.savez("plain.npz", images=noise(4, 4, 4), labels=[0, 1, 0, 1])
    with pytest.raises(kp.InputError, match="array `angles`"):
        kp.load_dataset("plain.npz", viewpoints=50)
