"""Exports that detect by themselves, in a process that does not import the package."""

import io
import json
import re
import zipfile
from contextlib import redirect_stderr
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tf2onnx
from helpers import ROOT, assert_close, noise, run_python
from onnxruntime import InferenceSession
from PIL import Image

import keras_pscaps as kp
from keras_pscaps.data import boxes
from keras_pscaps.detection import peaks
from keras_pscaps.detection.scaling import RESIZING_GAP
from keras_pscaps.errors import ExportError
from keras_pscaps.models.info import update_info
from keras_pscaps.serving import checking, detecting, finds
from keras_pscaps.serving.formats import litert, saved_model
from keras_pscaps.serving.formats.new_axes import new_axes_apart
from keras_pscaps.serving.resizing import resized

SERVE = """
import sys, numpy as np, onnxruntime, tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
images, served = np.load("pages.npy").astype("float32"), tf.saved_model.load("served").signatures
session = onnxruntime.InferenceSession("model.onnx")
names = [output.name for output in session.get_outputs()]
files = tf.stack([tf.io.read_file(f"{row}.png") for row in range(4)])
results = {
    "pixels": served["detect"](images=tf.concat([images[:1] / 255, images[1:]], 0)),
    "files": served["detect_bytes"](encoded=files),
    "onnx": dict(zip(names, session.run(names, {"images": images / 255}))),
    "litert": Interpreter("model.tflite").get_signature_runner()(images=images[:1] / 255),
}
for name, found in results.items():
    assert not np.any(found["truncated"])
    np.savez(name, **{key: found[key] for key in ("labels", "scores", "points", "boxes", "count")})
assert "keras_pscaps" not in sys.modules
"""
OPEN = """
import json, sys, keras_pscaps as kp
results = []
for name in ("model.onnx", "model.tflite"):
    detector = kp.Detector(name)
    found = detector([open(f"{row}.png", "rb").read() for row in range(4)])
    results.append([[finds.boxes.tolist() for finds in found], detector.evaluate("boxed")])
assert not {"keras", "tensorflow"} & sys.modules.keys()
print(json.dumps(results))
"""


def page(singles, side=84):
    paper = Image.new("L", (480, 320), 0)
    for index, single in enumerate(singles):
        digit = Image.fromarray(single[..., 0]).resize((side, side))
        paper.paste(digit, (20 + 150 * (index % 3), 20 + 150 * (index // 3)))
    return 255 - np.asarray(paper)[..., None]


def assert_same(found, row, expected):
    labels, scores, points, placed = (
        found[k][row] for k in ("labels", "scores", "points", "boxes")
    )
    assert found["count"][row] == len(expected)
    # Two like objects may swap places, since the two resizings round differently.
    twins = boxes.iou(expected.boxes, placed).argmax(axis=1)
    assert labels[twins].tolist() == expected.labels.tolist()
    assert_close(scores[twins], expected.scores, 0.02)
    assert_close(placed[twins], expected.boxes, 1.5)
    assert_close(points[twins], expected.points, 1.5)
    assert (np.diff(scores) <= 0).all()
    assert (labels[len(expected) :] == -1).all()
    return twins


@pytest.fixture(scope="module")
def exported(digits, tmp_path_factory):
    """A folder of pages and of exports, the model, its photos, and what the checks printed."""
    model, images, folder = kp.load_model("digits"), digits[0], tmp_path_factory.mktemp("exports")
    update_info(model, plan={"scale": 1 / 3, "photo_side": 392, "framed": True})
    pages = np.stack([page(images[:6]), page(images[6:8], 140), page([])])
    photos = [Image.fromarray(x[..., 0]) for x in pages]
    photos.append(photos[0].resize((1440, 960)))
    np.save(folder / "pages.npy", pages)
    for row, photo in enumerate(photos):
        photo.save(folder / f"{row}.png")
    detector = kp.Detector(model)
    with redirect_stderr(io.StringIO()) as said:
        detector.export(folder / "served", data=folder / "0.png")
        detector.export(folder / "model.onnx", data=photos[:1])
        detector.export(folder / "model.tflite", image_size=(320, 480), data=pages[:1])
    return folder, detector(photos), said.getvalue()


@pytest.mark.slow
def test_every_format_finds_what_detect_finds(exported, monkeypatch):
    folder, expected, said = exported
    assert len(re.findall(r"finds 6 .* export finds 6\.", said)) == 3
    assert [len(found) for found in expected[:3]] == [6, 2, 0]
    monkeypatch.chdir(folder)
    run_python(SERVE)
    for name, count in {"pixels": 3, "files": 4, "onnx": 3, "litert": 1}.items():
        for row in range(count):
            assert_same(np.load(f"{name}.npz"), row, expected[row])


@pytest.mark.slow
def test_a_photo_at_three_times_the_size_has_the_same_six_finds(exported, digits):
    assert sorted(exported[1][3].labels) == sorted(digits[1][:6])


@pytest.mark.slow
def test_an_export_is_a_detector_for_photos_of_any_size_with_no_framework(exported, monkeypatch):
    folder, expected, _ = exported
    monkeypatch.chdir(folder)
    kp.save_annotations(expected[:2], "boxed", "coco")
    for found, figures in json.loads(run_python(OPEN, PYTHONPATH=str(ROOT))):
        for boxes_found, own in zip(found, expected, strict=True):
            assert_close(np.reshape(boxes_found, (-1, 4)), own.boxes, 0.02)
        assert (figures["objects"], figures["map50"], figures["f1"]) == (8, 1, 1)


@pytest.mark.slow
def test_an_export_describes_itself_in_little_room(exported):
    folder, model = exported[0], kp.load_model("digits")
    stated = InferenceSession(folder / "model.onnx").get_modelmeta().custom_metadata_map
    assert "Infinity" not in stated.values()  # which is no JSON
    in_onnx = {key: json.loads(value) for key, value in stated.items()}
    in_litert = json.loads(zipfile.ZipFile(folder / "model.tflite").read("metadata.json"))
    for facts in (in_onnx, in_litert):
        assert facts["class_names"] == list("0123456789")
        assert facts["threshold"] == kp.model_info(model)["threshold"]
    assert (in_onnx["image_size"], in_litert["image_size"]) == (None, [320, 480])
    for name in ("model.onnx", "model.tflite"):
        assert (folder / name).stat().st_size < 1.7 * 4 * model.count_params()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["model.onnx", "model.tflite"])
def test_a_damaged_or_foreign_export_is_refused_and_never_replaced(exported, name):
    content, path = (exported[0] / name).read_bytes(), Path(name)
    middle = len(content) // 2
    path.write_bytes(content[:middle] + bytes(9000) + content[middle + 9000 :])
    with pytest.raises(kp.InputError, match="damaged"):
        kp.Detector(path)
    path.write_bytes(content[: content.index(b'{"keras_pscaps')])
    with pytest.raises(kp.InputError, match="another program"):
        kp.Detector(path)
    with pytest.raises(kp.InputError, match="Choose a new path"):
        kp.export(kp.load_model("digits"), path)


@pytest.mark.slow
def test_only_our_own_saved_model_is_replaced(exported):
    assert saved_model.is_export(exported[0] / "served")
    tf.saved_model.save(tf.Module(), "theirs")
    with pytest.raises(kp.InputError, match="Choose a new path"):
        kp.export(kp.load_model("digits"), "theirs")


@pytest.mark.slow
def test_a_graph_says_when_a_limit_may_have_cost_it_objects(digits, monkeypatch):
    monkeypatch.setattr(detecting, "MOST_OBJECTS", 4)
    model = kp.load_model("digits")
    graph = detecting.GraphDetector(model, kp.Detector(model).search(scale=0.4, sizes=(1, 1)))
    pages = np.stack([page(digits[0][:count]) for count in (2, 6)]).astype("float32")
    found = tf.function(partial(graph.any_size, to_image=graph.levels), autograph=False)(pages)
    assert found["count"].numpy().tolist() == [2, 4]
    assert found["truncated"].numpy().tolist() == [0, 1]


@pytest.mark.slow
def test_an_export_of_a_detector_from_cut_outs_merges_its_levels_as_detect_does(digits):
    model, photo = kp.load_model("digits"), page(digits[0][:6])
    plan = {"scale": 1 / 3, "photo_side": 392, "anywhere": True, "detailed_side": 300}
    update_info(model, plan=plan)
    path = kp.export(model, "model.tflite", image_size=photo.shape[:2], data=photo, sizes=(1, 2))
    found = litert.load(path)(photo[None].astype("float32"))
    assert len(assert_same(found, 0, kp.detect(model, photo, sizes=(1, 2))[0])) == 6


@pytest.mark.slow
@pytest.mark.parametrize("int8", [False, True])
def test_an_any_angle_export_gives_angles(digits, int8):
    model, images = kp.load_model("mnist_any_angle"), digits[0][digits[1] == 7]
    pair = np.hstack([np.rot90(images[0]), images[1] * 0, np.rot90(images[1], 2)])
    path = kp.export(model, "model.tflite", "litert", pair.shape[:2], data=pair, int8=int8)
    found, expected = litert.load(path)(pair[None].astype("float32")), kp.detect(model, pair)[0]
    assert len(expected) == 2
    assert found["count"] == [2]
    assert_close(np.sort(found["angles"][0, :2]), np.sort(expected.angles), 5 if int8 else 0.1)


@pytest.mark.slow
@pytest.mark.parametrize(("blind", "way"), [("float32", "The export"), (object, "`detect_bytes`")])
def test_an_export_that_misses_its_one_object_is_not_written(digits, monkeypatch, blind, way):
    photo, options = page(digits[0][:1])[:130, :130], {"scale": 0.4, "sizes": (1, 1)}
    own = kp.Detections(np.array([0]), np.array([0.51]), np.array([[0, 0, 9, 9]]), ["0"], (9, 9))
    outputs = {key: getattr(own, key)[None] for key in ("labels", "scores", "boxes")}
    monkeypatch.setattr(kp.Detector, "find", lambda *_: own)
    monkeypatch.setattr(saved_model, "write", lambda _, path: path.mkdir())
    monkeypatch.setattr(
        saved_model, "load", lambda _: lambda x: outputs | {"count": [int(x.dtype != blind)]}
    )
    with pytest.raises(ExportError, match=f"{way} differs from `detect` in 1 finds"):
        kp.export(kp.load_model("digits"), "out/served", data=photo, threshold=0.5, **options)
    assert not list(Path("out").iterdir())


def test_int8_may_move_scores_but_not_lose_most_objects():
    placed = np.arange(0, 100, 10)[:, None] + [0, 0, 9, 9]
    own = kp.Detections(np.zeros(10, int), np.full(10, 0.9), placed, ["a"], (99, 99))
    checking.check_finds([own], [replace(own, scores=own.scores - 0.2)[:8]], 0.5, int8=True)
    with pytest.raises(ExportError, match="in 6 finds"):
        checking.check_finds([own], [own[:4]], 0.5, int8=True)


@pytest.mark.parametrize("size", [(7, 50), (20, 30), (45, 11), (3, 7), (1, 2)])
def test_resizing_in_the_graph_is_pillows(size):
    image = noise(20, 30, 3)
    expected = Image.fromarray(image).resize(
        size[::-1], Image.Resampling.BILINEAR, None, RESIZING_GAP
    )
    assert_close(resized(tf.constant(image, tf.float32), *size), np.asarray(expected), 1.1)


def test_new_axes_are_added_apart_without_changing_any_result():
    values = noise(2, 3, 4)
    with new_axes_apart():
        for key in (None, np.s_[..., None], np.s_[1, None, ..., None, 1:], np.s_[None, :, 0, None]):
            assert np.array_equal(tf.constant(values)[key], values[key])


@pytest.mark.parametrize("level_count", [1, 2])
def test_a_crowd_is_merged_alike_in_numpy_tensorflow_and_onnx(level_count):
    rng, count = np.random.default_rng(0), 700
    starts = rng.uniform(0, 150, (count, 2))
    placed = np.hstack([starts, starts + rng.uniform(10, 30, (count, 2))]).astype("float32")
    scores = np.linspace(1, 0.1, count, dtype="float32")
    levels, wholes_first = np.arange(count, dtype="i") % level_count, level_count > 1

    @tf.function(input_signature=[tf.TensorSpec((None, 4), name="boxes")], autograph=False)
    def kept(placed):
        every = finds.GraphFinds(levels, tf.constant(scores), placed, scores, levels)
        return finds.one_for_each_object(every.by_precedence() if wholes_first else every).scores

    crowd = peaks.Finds(levels, scores, placed, scores)
    expected = peaks.one_for_each_object(crowd, levels if wholes_first else None)
    assert 128 < len(expected.scores) < count - 128
    graph, _ = tf2onnx.convert.from_function(kept, kept.input_signature)
    (in_onnx,) = InferenceSession(graph.SerializeToString()).run(None, {"boxes": placed})
    for merged in (kept(placed).numpy(), in_onnx):
        left = merged[merged > 0].tolist()
        assert (sorted(left, reverse=True) if wholes_first else left) == expected.scores.tolist()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("digits", {"format": "onnx", "int8": True}, "is for LiteRT"),
        ("digits", {"format": "litert", "int8": True}, "--data"),
        ("digits", {"format": "litert", "image_size": 9000}, "smaller --image-size"),
        ("mnist", {"sizes": (1, 1)}, "for a trained detector"),
    ],
)
def test_options_that_do_not_fit(name, options, message):
    with pytest.raises(kp.InputError, match=message):
        kp.export(kp.load_model(name), "out", **options)
