"""A detector from its photos to its finds, trained for real on drawn shapes."""

import csv
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import shapes
from helpers import assert_close, noise, scores_of
from PIL import Image
from shapes import NAMES, draw, quick_config

import keras_pscaps as kp
from keras_pscaps.data import boxes
from keras_pscaps.training.engines import FitEngine
from keras_pscaps.training.run_folder import RunFolder

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_reports")]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return shapes.save_coco(tmp_path_factory.mktemp("shapes"))


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    folder = RunFolder(tmp_path_factory.mktemp("run"))
    # With one block a stage, a window would see only the flat middle of a shape.
    kp.train(quick_config(data, depth=2, epochs=1, steps=300, batch_size=8), folder.path)
    return folder


@pytest.fixture(scope="module")
def detector(run):
    return kp.Detector(kp.load_model(run.path))


def assert_finds(found, objects, true_boxes):
    assert len(found) == len(objects)
    fit = boxes.iou(true_boxes, found.boxes)
    assert fit.max(axis=1).min() > 0.6
    assert found.labels[fit.argmax(axis=1)].tolist() == [label for label, *_ in objects]


def test_singles_teach_it_to_find_crowds(run, cli):
    metrics = run.read_metrics()
    assert (metrics["split"], metrics["objects"]) == ("validation", 18)
    assert metrics["map50"] > 0.95
    assert metrics["f1"] > 0.95
    again = json.loads(cli("evaluate", "--model", run.path, "--json")[1])
    assert again["map"] == pytest.approx(metrics["map"])
    page = run.report.read_text()
    assert "&lt;b&gt;square" in page
    assert "<b>square" not in page


def test_it_is_still_a_plain_model_of_scores(run):
    photo, _ = draw([(0, 30, 30, 36), (2, 90, 60, 36)])
    scores = scores_of(kp.load_model(run.path), np.asarray(photo)[None])[0]
    assert (scores > 0.3).tolist() == [True, False, True]


def test_nothing_is_found_in_empty_pictures(detector):
    pictures = [draw([])[0], np.zeros((96, 128, 3)), np.full((1, 1, 3), 255)]
    assert [len(found) for found in detector(pictures)] == [0] * 3


@pytest.mark.parametrize("factor", [0.6, 1, 3, 7])
def test_the_same_view_with_other_pixels_needs_no_flag(detector, factor):
    photo, true_boxes = draw(shapes.crowd(7))
    resized = photo.resize((round(128 * factor), round(96 * factor)))
    assert_finds(detector(resized)[0], shapes.crowd(7), true_boxes * factor)


def test_a_narrow_range_of_sizes_leaves_out_the_others(detector):
    objects = [(1, 60, 30, 24), (0, 150, 80, 96)]
    photo, true_boxes = draw(objects, (220, 160))
    for sizes, expected in (((0.5, 4), [1, 1]), ((1, 1), [1, 0])):
        found = detector(photo, sizes=sizes, scale=detector.info["plan"]["scale"])[0]
        assert boxes.iou(true_boxes, found.boxes).max(axis=1).round().tolist() == expected
    with pytest.raises(kp.InputError, match="--sizes"):
        detector(photo, sizes=(2, 1))


def test_an_object_on_a_seam_is_found_once(detector):
    """The photo is several tiles wide, with an object about every 30 pixels."""
    objects = [(i % 3, 20 + 31 * i, 24 + 40 * (i % 2)) for i in range(80)]
    photo, true_boxes = draw(objects, (2500, 90))
    found = detector(photo, scale=detector.info["plan"]["scale"], sizes=(1, 1))[0]
    assert_finds(found, objects, true_boxes)


def test_tiles_give_the_scores_of_the_whole_photo(detector, monkeypatch):
    objects = [(i % 3, 20 + 43 * (i % 11), 20 + 47 * (i // 11)) for i in range(77)]
    photo, true_boxes = draw(objects, (480, 330))
    (whole,) = detector(photo)
    monkeypatch.setattr(detector, "_tile", 288)
    (tiled,) = detector(photo)
    assert_finds(tiled, objects, true_boxes)
    assert_close(np.sort(tiled.scores), np.sort(whole.scores), 0.01)


def test_the_command_exports_in_int8_from_the_runs_own_photos(run, cli):
    status, path, messages = cli("export", "--model", run.path, "--format", "litert", "--int8")
    assert (status, path.strip()) == (0, "model.tflite")
    assert float(re.search(r"the export (\S+), .* their boxes", messages)[1]) > 90


def test_coordinates_are_the_upright_files(detector):
    photo, true_boxes = draw(shapes.crowd(5))
    exif = Image.Exif()
    exif[0x0112] = 6
    photo.transpose(Image.Transpose.ROTATE_90).save("turned.jpg", exif=exif, quality=95)
    assert_finds(detector("turned.jpg")[0], shapes.crowd(5), true_boxes)


def test_the_command_prints_and_draws(run, cli):
    draw([(0, 30, 30), (0, 90, 60)])[0].save("two.png")
    draw([])[0].save("none.png")
    command = ["detect", "--model", run.path, "two.png", "none.png"]
    two, none = json.loads(cli(*command, "--json", "--draw", "pictures")[1])
    assert (none["objects"], two["file"]) == ([], "two.png")
    assert_close(np.sort([o["point"] for o in two["objects"]], axis=0), [[30, 30], [90, 60]], 3)
    assert len(list(Path("pictures").iterdir())) == 2
    rows = list(csv.reader(cli(*command, "--csv", "--counts")[1].splitlines()))
    assert rows[1:] == [["two.png", "'=disc", "2"], ["none.png", "", "0"]]
    assert "(none)" in cli(*command)[1]


def test_an_unreadable_photo_is_named_and_skipped(run, cli):
    Path("broken.jpg").write_text("not a photo")
    draw([(0, 30, 30)])[0].save("one.png")
    command = ["detect", "--model", run.path, "one.png", "broken.jpg", "one.png", "--json"]
    status, output, error = cli(*command)
    assert (status, "broken.jpg" in error, "1 of 3" in error) == (1, True, True)
    assert [len(photo["objects"]) for photo in json.loads(output)] == [1, 1]
    assert cli(*command, "--skip-corrupt")[:2] == (0, output)


@pytest.mark.parametrize("form", ["coco", "yolo", "voc"])
def test_saved_annotations_read_back(run, detector, data, cli, form):
    assert cli("detect", "--model", run.path, data / "val", "--format", form)[0] == 0
    again = kp.load_dataset("detections", test_split=0)
    for found, photo in zip(detector(data / "val"), again.split("train"), strict=True):
        assert [again.class_names[label] for label in photo.labels] == found.names
        assert_close(photo.boxes, found.boxes, 0.011)
    status, _, error = cli("detect", "--model", run.path, data, "--format", form, "--out", data)
    assert (status, "never replaced" in error) == (1, True)


def test_fine_tuning_starts_from_what_was_learnt(run, data):
    config = kp.TrainConfig(data, task="detect", from_model=run.path, epochs=1, steps=2)
    assert kp.train(config, "tuned")["map50"] > 0.9


def test_a_stopped_run_resumes_to_the_same_weights(data, monkeypatch):
    config, run_epoch = quick_config(data, size="small"), FitEngine.run_epoch
    kp.train(config, "whole")

    def stop(self, model, batches, epoch, progress):
        if epoch:
            raise KeyboardInterrupt
        return run_epoch(self, model, batches, epoch, progress)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FitEngine, "run_epoch", stop)
        kp.train(config, "stopped")
    kp.train(None, "stopped", resume=True)
    for one, other in zip(
        *(kp.load_model(f).get_weights() for f in ("whole", "stopped")), strict=True
    ):
        assert_close(one, other, 1e-6)
    assert kp.model_info(kp.load_model("whole"))["plan"]["scale"] == pytest.approx(16 / shapes.SIDE)


def test_a_training_photo_is_never_scored(run, data, cli):
    shutil.copytree(data, "later")
    shutil.copy(data / "train/0.png", "later/val/1.png")
    with pytest.warns(UserWarning, match="trained on them"):
        status, output, _ = cli(
            "evaluate", "--model", run.path, "--data", "later", "--json", "--verbose"
        )
    assert (status, json.loads(output)["photos"]) == (0, 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"image_size": 64}, "--image-size has no meaning"),
        ({"decoder": True}, "--decoder has no meaning"),
        ({"any_angle": True, "turn": True}, "leave out --turn"),
        ({"size": "tiny"}, "standard, small"),
        ({"head": "ps"}, "ps_window, conv_window"),
        ({"task": "classify", "steps": None}, "--task detect"),
        (
            {"backbone": "vgg", "depth": None},
            "paper, mobilenet, mobilenet_twin, resnet18, resnet50",
        ),
    ],
)
def test_options_without_a_meaning_say_what_to_do(data, changes, message):
    with pytest.raises(kp.InputError, match=message):
        kp.train(replace(quick_config(data), **changes), "refused")


def test_a_classifier_cannot_detect(mnist_model):
    with pytest.raises(kp.InputError, match="train --task detect"):
        kp.detect(mnist_model, noise(28, 28, 1))


def test_your_own_fit(data):
    photos = kp.load_dataset(data)
    model = kp.build_model("conv_window", class_names=NAMES, depth=1)
    batches = kp.detection_batches(model, photos, 8, 4)
    before = model.get_layer("stem_conv").get_weights()
    history = kp.detection_trainer(model, 16).fit(batches.dataset(), epochs=2, verbose=0).history
    assert history["loss"][1] < history["loss"][0]
    assert not np.array_equal(model.get_layer("stem_conv").get_weights()[0], before[0])
    assert kp.evaluate_detector(model, photos)["objects"] == 18
