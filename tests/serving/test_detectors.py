"""Exports that detect by themselves, in a process that does not import the package."""

import re

import numpy as np
import pytest
import tensorflow as tf
import tf2onnx
from helpers import assert_close, noise, run_python
from onnxruntime import InferenceSession
from PIL import Image

import keras_pscaps as kp
from keras_pscaps.data import boxes
from keras_pscaps.detection import peaks
from keras_pscaps.errors import ExportError
from keras_pscaps.models.info import update_info
from keras_pscaps.serving import finds
from keras_pscaps.serving.formats import litert
from keras_pscaps.serving.resizing import resized

SERVE = """
import sys, numpy as np, onnxruntime, tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
images, served = np.load("pages.npy").astype("float32"), tf.saved_model.load("served").signatures
session = onnxruntime.InferenceSession("model.onnx")
names = [output.name for output in session.get_outputs()]
files = tf.stack([tf.io.read_file(f"{row}.png") for row in range(4)])
results = {
    "pixels": served["detect"](images=tf.constant(images)),
    "files": served["detect_bytes"](encoded=files),
    "onnx": dict(zip(names, session.run(names, {"images": images}))),
    "litert": Interpreter("model.tflite").get_signature_runner()(images=images[:1]),
}
for name, found in results.items():
    np.savez(name, **{key: found[key] for key in ("labels", "scores", "points", "boxes", "count")})
assert "keras_pscaps" not in sys.modules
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


@pytest.mark.slow
def test_every_format_finds_what_detect_finds(digits, capsys):
    model, images = kp.load_model("digits"), digits[0]
    update_info(model, plan={"scale": 1 / 3, "photo_side": 392, "framed": True})
    pages = np.stack([page(images[:6]), page(images[6:8], 140), page([])])
    photos = [Image.fromarray(x[..., 0]) for x in pages]
    photos.append(photos[0].resize((1440, 960)))
    np.save("pages.npy", pages)
    for row, photo in enumerate(photos):
        photo.save(f"{row}.png")
    kp.export(model, "served", data=pages[:1])
    kp.export(model, "model.onnx", "onnx", data=photos[3:])
    kp.export(model, "model.tflite", "litert", (320, 480), data=pages[:1])
    assert len(re.findall(r"finds ([1-9]) .* export finds \1\.", capsys.readouterr().err)) == 3
    run_python(SERVE)
    expected = kp.detect(model, photos)
    assert [len(found) for found in expected[:3]] == [6, 2, 0]
    for name, count in {"pixels": 3, "files": 4, "onnx": 3, "litert": 1}.items():
        for row in range(count):
            assert_same(np.load(f"{name}.npz"), row, expected[row])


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
def test_an_export_that_disagrees_is_not_written(digits, monkeypatch, tmp_path):
    monkeypatch.setattr(
        finds.GraphFinds, "where", lambda self, _: self._replace(scores=0 * self.scores)
    )
    options = {"data": page(digits[0][:6]), "sizes": (1, 1)}
    with pytest.raises(ExportError, match="differs from `detect` in 6 finds"):
        kp.export(kp.load_model("digits"), "out/model.tflite", "litert", (320, 480), **options)
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize("size", [(7, 50), (20, 30), (45, 11)])
def test_resizing_in_the_graph_is_pillows(size):
    image = noise(20, 30, 3)
    expected = Image.fromarray(image).resize(size[::-1], Image.Resampling.BILINEAR)
    assert_close(resized(tf.constant(image, tf.float32), *size), np.asarray(expected), 1.1)


def test_a_crowd_is_merged_alike_in_numpy_tensorflow_and_onnx():
    rng, count = np.random.default_rng(0), 700
    starts = rng.uniform(0, 150, (count, 2))
    placed = np.hstack([starts, starts + rng.uniform(10, 30, (count, 2))]).astype("float32")
    scores, levels = np.linspace(1, 0.1, count, dtype="float32"), np.arange(count, dtype="i") % 2

    @tf.function(input_signature=[tf.TensorSpec((None, 4), name="boxes")], autograph=False)
    def kept(placed):
        every = finds.GraphFinds(levels, tf.constant(scores), placed, scores, levels)
        return finds.one_for_each_object(every).scores

    expected = peaks.one_for_each_object(peaks.Finds(levels, scores, placed, scores), levels)
    assert 128 < len(expected.scores) < count - 128
    graph, _ = tf2onnx.convert.from_function(kept, kept.input_signature)
    (in_onnx,) = InferenceSession(graph.SerializeToString()).run(None, {"boxes": placed})
    for merged in (kept(placed).numpy(), in_onnx):
        assert merged[merged > 0].tolist() == expected.scores.tolist()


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
