import json

import numpy as np
import pytest
import shapes
from helpers import assert_close, noise, to_numpy
from PIL import Image, ImageOps

import keras_pscaps as kp
from keras_pscaps.data import boxes
from keras_pscaps.layers import TurnedCopies
from keras_pscaps.scenes.transforms import Example, Upright, turned
from keras_pscaps.windows import BEYOND


@pytest.fixture(scope="module")
def detector():
    return kp.Detector(kp.load_model("mnist_any_angle"))


def turned_digit(pixels, degrees):
    framed = ImageOps.expand(Image.fromarray(pixels[..., 0]), 6)
    return framed.rotate(degrees, Image.Resampling.BILINEAR)


def apart(first, second):
    return np.abs((np.subtract(first, second) + 180) % 360 - 180)


def test_quarter_turns_are_exact():
    image = noise(1, 10, 10, 2)
    copies = to_numpy(TurnedCopies(4)(image))
    for turn, copy in enumerate(copies):
        assert_close(copy[3:13, 3:13], np.rot90(image[0], -turn), 1e-3)
    assert_close(copies[:, :2], np.full((4, 2, 16, 2), BEYOND), 1e-3)


@pytest.mark.slow
def test_the_pretrained_model_names_single_digits_and_their_angles(detector, digits):
    # These digits come from MNIST's training set, so this checks the file and not generalisation.
    images, labels = (part[np.isin(digits[1], (2, 3, 4, 5, 7))] for part in digits)
    angles = np.random.default_rng(0).uniform(0, 360, len(labels))
    found = detector(map(turned_digit, images, angles))
    assert np.mean([f.labels[0] for f in found] == labels) >= 0.95
    errors = apart([f.angles[0] for f in found], angles)
    assert np.median(errors) < 10


def test_places_and_angles_in_a_wide_photo(cli, digits):
    photo, placed = Image.new("L", (150, 70)), {(25, 45): 70, (120, 22): 200}
    middles = []
    for seven, ((x, y), angle) in zip(digits[0][digits[1] == 7], placed.items(), strict=False):
        photo.paste(digit := turned_digit(seven, angle), (x - 20, y - 20))
        middles.append(boxes.centres(np.array(digit.getbbox())) + np.array([x - 20, y - 20]))
    photo.save("two.png")
    command = ["detect", "--model", "mnist_any_angle", "two.png"]
    found = sorted(json.loads(cli(*command, "--json")[1])[0]["objects"], key=lambda o: o["point"])
    assert [one["name"] for one in found] == ["7", "7"]
    assert_close(np.array([one["point"] for one in found]), np.array(middles), 4)
    assert apart([one["angle"] for one in found], [*placed.values()]).max() < 25
    assert cli(*command, "--csv")[1].splitlines()[0].endswith(",bottom,angle")


def test_other_detectors_know_no_angle():
    assert kp.detect(kp.load_model("digits"), noise(30, 30, 1))[0].angles is None


def test_a_turned_scene_carries_its_boxes_and_does_not_show_its_angle():
    photo, placed = shapes.draw([(0, 70, 48)], (96, 96))
    example = Example(photo, placed, np.array([0]))
    assert_close(turned(example, 90).boxes, np.array([[36, 14, 60, 38]]))
    outsides = [np.asarray(turned(example, a).image)[..., 1] == BEYOND for a in (0, 45)]
    assert np.mean(outsides[0] != outsides[1]) < 0.002
    scenes = [Upright(15)(example, np.random.default_rng(seed)) for seed in range(40)]
    kept = np.concatenate([scene.boxes for scene in scenes])
    assert 15 < len(kept) < 35
    assert np.abs(kept - placed).max() < 22 * np.sin(np.radians(15)) + 0.01


@pytest.mark.slow
def test_one_flag_gives_it_to_a_users_detector(tmp_path):
    config = shapes.quick_config(shapes.save_coco(tmp_path / "d"), epochs=1, any_angle=True)
    kp.train(config, "run")
    model = kp.load_model("run")
    found = kp.detect(model, shapes.draw(shapes.single(0))[0], threshold=0)[0]
    assert len(found.angles) == len(found) > 0
    assert model(noise(2, 20, 30, 3)).shape == (2, 3)
    with pytest.raises(kp.InputError, match="class_maps"):
        kp.grad_cam(model, noise(1, 20, 30, 3))
