import keras
import numpy as np
import pytest
from helpers import (
    NETWORK,
    assert_close,
    noise,
    reference_model,
    to_numpy,
)
from PIL import Image

import keras_pscaps as kp
from keras_pscaps.explain.explainer import Explainer
from keras_pscaps.explain.scoring import pointing_and_mass
from keras_pscaps.reporting import sheets
from keras_pscaps.reporting.drawing import Panel, overlay, save_sheet

PAIRS = NETWORK["pairs"].astype("float32")


def test_maps_sit_on_the_object_in_a_non_square_image(mnist_model, digits):
    image, label = np.zeros((1, 56, 112, 1), np.uint8), digits[1][0]
    image[0, :28, 84:] = digits[0][0]
    heatmap, maps = kp.probam(mnist_model, image), kp.class_maps(mnist_model, image)
    assert (heatmap.shape, heatmap.min(), heatmap.max()) == ((1, 56, 112), 0, 1)
    assert maps.shape == (1, 56, 112, 10)
    box = np.array([[84, 0, 112, 28]])
    for heat in (heatmap, maps[..., label], kp.grad_cam(mnist_model, image, str(label))):
        assert pointing_and_mass(heat, box)[0].all()
    assert pointing_and_mass(maps[..., label], box)[1] > 0.9


def test_class_maps_follow_the_formula():
    model = reference_model("ps")
    layer = model.get_layer("ps_head")
    inputs = to_numpy(keras.Model(model.input, layer.input)(PAIRS))
    capsules, couplings = map(to_numpy, layer.route(inputs))
    votes = np.einsum("bnd,mod->bnmo", inputs, layer.kernel.numpy())
    unit = capsules / np.linalg.norm(capsules, axis=-1, keepdims=True)
    shares = np.maximum(0, couplings * np.einsum("bnmo,bmo->bnm", votes, unit))
    expected = keras.ops.image.resize(shares.reshape(4, 7, 14, 2, 10).sum(axis=3), (28, 56))
    assert_close(kp.class_maps(model, PAIRS), expected, 1e-4)


def test_uniform_routing_has_class_maps_but_a_flat_probam():
    model = reference_model("ps", routing="uniform")
    assert not kp.probam(model, PAIRS).any()
    assert kp.class_maps(model, PAIRS).std(axis=(1, 2)).max() > 0


def test_grad_cam_of_an_average_pool_is_the_class_activation_map():
    model = reference_model("gap")
    features = to_numpy(keras.Model(model.input, model.get_layer("features").output)(PAIRS))
    expected = np.maximum(0, features @ model.get_layer("gap_output").kernel.numpy()) / 98
    assert expected.max() > 1e-3
    assert_close(Explainer(model)(keras.ops.array(PAIRS))["class_maps"], expected, 1e-6)
    with pytest.raises(kp.InputError, match="grad_cam"):
        kp.probam(model, PAIRS)


def test_first_layer_map_sums_the_stem_channels():
    model = reference_model("cnn")
    stem = model.get_layer("stem_conv")
    kernel = np.zeros(stem.kernel.shape)
    kernel[1, 1, 0, :2] = 3, -1
    stem.kernel.assign(kernel)
    image = noise(1, 20, 30, 1)
    assert_close(kp.first_layer_map(model, image), image[..., 0] / 255)


def test_locate_finds_each_digit(mnist_model, digits):
    scenes = kp.make_scenes(digits, 10, objects=3, layout="scatter")
    found = kp.locate(mnist_model, scenes.images[np.arange(4)])
    for detections, classes, boxes in zip(found, scenes.classes, scenes.boxes, strict=False):
        assert {d.label for d in detections} == set(classes)
        for detection in detections:
            box = boxes[list(classes).index(detection.label)]
            assert (box[:2] <= detection.point).all() and (detection.point < box[2:]).all()
            assert np.abs(detection.box - box).max() < 14


@pytest.mark.slow
def test_map_scores_beat_their_controls(mnist_model, digits):
    scores = kp.score_maps(mnist_model, kp.make_scenes(digits, 10), count=40)
    assert scores["class_maps"]["pointing"] > 0.98
    assert scores["class_maps"]["mass"] > 0.9
    assert scores["random"]["mass"] == pytest.approx(0.5, abs=0.02)
    assert scores["random_weights"]["pointing"] < 0.7
    assert scores["class_maps"]["deletion"] < scores["random"]["deletion"]


def test_the_comparison_sheet_shows_a_map_without_routing_too(monkeypatch):
    panels = []
    monkeypatch.setattr(sheets, "save_sheet", lambda _, drawn, *__, **___: panels.extend(drawn))
    model = kp.build_model("ps", num_classes=3, input_shape=(12, 12, 1), routing="uniform", depth=1)
    image = noise(1, 12, 24, 1)
    kp.save_comparison_sheet({"uniform": model}, image, "sheet.png")
    heatmap = kp.grad_cam(model, image)[0]
    assert heatmap.max() == 1
    assert panels[-1].caption.startswith("uniform, Grad-CAM")
    assert_close(panels[-1].picture, overlay(image[0], heatmap))


def test_each_detection_gets_its_own_colour():
    detections = [kp.Detection(i, "x", 0.9, (5, 5 + i), (1, 1 + i, 9, 9 + i)) for i in (0, 10)]
    save_sheet("sheet.png", [Panel(np.zeros((20, 20, 3)), "", detections)], columns=1)
    colours = {colour for _, colour in Image.open("sheet.png").convert("RGB").getcolors(10**6)}
    assert {(255, 107, 107), (77, 171, 247)} <= colours
