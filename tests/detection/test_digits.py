"""The pretrained `digits` detector, on pages composed in another way than its training pages."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, assert_close, noise
from PIL import Image

import keras_pscaps as kp


def save_page(path, digits=(), sides=(), inverted=False, ruled=True):
    """Returns the centres. The digits stand in rows of four, on unevenly lit, noisy paper."""
    ink, centres = np.zeros((900, 1200)), []
    ink[40::70] = ink[41::70] = 0.3 * ruled
    for index, (digit, side) in enumerate(zip(digits, sides, strict=True)):
        x, y = 150 + 300 * (index % 4), 150 + 300 * (index // 4)
        large = np.asarray(Image.fromarray(digit[..., 0]).resize((side, side))) / 255
        place = ink[y - side // 2 :, x - side // 2 :][:side, :side]
        place[:] = np.maximum(place, large)
        centres.append((x, y))
    levels = (30 + 190 * ink if inverted else 230 - 180 * ink) * np.linspace(0.6, 1, 1200)
    grain = np.random.default_rng(0).normal(0, 4, (*ink.shape, 3))
    pixels = np.clip(levels[..., None] * [1, 0.97, 0.9] + grain, 0, 255).astype(np.uint8)
    Image.fromarray(pixels).save(path, quality=75)
    return np.array(centres)


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.slow
def test_it_reads_digits_of_every_size_with_no_flag(digits, cli, inverted):
    # These digits come from MNIST's training set, so this checks the file and not generalisation.
    images, labels = digits
    rows = [*(np.flatnonzero(labels == d)[0] for d in range(9)), *np.flatnonzero(labels == 9)[:3]]
    sides = np.geomspace(42, 280, 12).astype(int)
    centres = save_page("page.jpg", images[rows], sides, inverted)
    (page,) = json.loads(cli("detect", "--model", "digits", "page.jpg", "--json")[1])
    found = sorted(page["objects"], key=lambda o: (o["point"][1] // 300, o["point"][0]))
    assert len(found) == 12
    # The 6 is badly written, and may be misread.
    assert np.sum([int(one["name"]) for one in found] != labels[rows]) <= 1
    assert (np.abs([one["point"] for one in found] - centres).max(axis=1) < sides / 4).all()


@pytest.mark.slow
def test_an_empty_page_holds_nothing():
    Path("pages").mkdir()
    for inverted, ruled in np.ndindex(2, 2):
        save_page(f"pages/{inverted}{ruled}.jpg", inverted=inverted, ruled=ruled)
    found = kp.detect(kp.load_model("digits"), ["pages", noise(480, 640, 3)])
    assert [len(finds) for finds in found] == [0] * 5


def test_it_saves_and_predicts_like_any_model(digits):
    model, (images, labels) = kp.load_model("digits"), digits
    save_page("page.jpg", images[:1], [90])
    kp.save_model(model, "digits.keras")
    again = kp.load_model("digits.keras")
    (by_name,) = kp.detect("digits", "page.jpg", sizes=(1, 1))
    (by_path,) = kp.Detector(Path("digits.keras"))(Path("page.jpg").read_bytes(), sizes=(1, 1))
    assert list(by_name.names) == [str(labels[0])]
    assert_close(by_path.boxes, by_name.boxes)
    assert kp.predict_files(again, "page.jpg")[0].classes[0].name == str(labels[0])


def test_it_is_small_and_not_listed_among_the_classifiers():
    assert (ROOT / "keras_pscaps/assets/pretrained/detectors/digits.npz").stat().st_size < 2e6
    assert kp.list_pretrained("detect") == ["digits", "mnist_any_angle"]
    assert kp.list_pretrained() == ["cifar10", "fashion_mnist", "mnist"]
