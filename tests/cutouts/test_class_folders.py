"""A detector from photos of single things, through its whole life."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pytest
import shapes
from helpers import assert_close
from PIL import Image
from shapes import quick_config

import keras_pscaps as kp
from keras_pscaps.cutouts import filling
from keras_pscaps.cutouts.bank import Bank
from keras_pscaps.data import boxes
from keras_pscaps.detection.crops import save_crops
from keras_pscaps.training.detector import (
    bank_review,
    box_task,
    cut_out_task,
    made_scores,
    teaching_task,
)
from keras_pscaps.training.engines import FitEngine
from keras_pscaps.training.run_folder import RunFolder

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_reports")]
CROWD = [(0, 60, 60, 48), (1, 190, 60, 48), (2, 120, 140, 48), (0, 210, 150, 48)]


class Reached(Exception):
    """The run has got as far as its training."""


@pytest.fixture(scope="module", autouse=True)
def _few_scored_scenes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(made_scores, "_SCENES", 6)
        yield


@pytest.fixture
def until_training(monkeypatch):
    def stop(task, model):
        raise Reached(task, kp.model_info(model))

    def run(start, *arguments, **options):
        with monkeypatch.context() as patch, pytest.raises(Reached) as stopped:
            patch.setattr(cut_out_task.CutOutTask, "batches", stop)
            patch.setattr(bank_review, "save_found_boxes", lambda *_: None)
            start(*arguments, **options)
        return stopped.value.args

    return run


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def true_boxes(home):
    found = shapes.save_class_folders(home / "photos")
    (home / "more").mkdir()
    shutil.move(home / "photos/triangle", home / "more/triangle")
    (home / "photos/empty table").mkdir()
    for seed in (8, 9):
        shapes.draw([], (256, 192), 100 + seed)[0].save(home / f"photos/empty table/{seed}.jpg")
    return {
        name: box for name, box in found.items() if not (home / "more/triangle" / name).exists()
    }


def config_for(home, **changes):
    calm = {"light": 0.2, "decoys": 0.1, "own_backgrounds": 0.6, "wrong_sizes": 0.2}
    options = {"depth": 2, "epochs": 1, "steps": 200, "batch_size": None, "scene_recipe": calm}
    return quick_config(
        home / "photos", backgrounds=home / "photos/empty table", **options | changes
    )


@pytest.fixture(scope="module")
def run(home, true_boxes):
    kp.train(config_for(home), home / "run")
    return RunFolder(home / "run")


def names_at(detector, objects):
    photo, placed = shapes.draw(objects, (256, 192))
    (found,) = detector(photo, sizes=(1, 1))
    return [
        found.names[row.argmax()] if row.max() > 0.5 else None
        for row in boxes.iou(placed, found.boxes)
    ]


def test_it_learns_from_cut_outs_and_says_how_it_was_scored(run):
    detector, metrics = kp.Detector(run.path), run.read_metrics()
    assert detector.info["class_names"] == ["disc", "square"]
    assert (run.read_config().batch_size, detector.info["plan"]["tile"]) == (4, 128)
    assert detector.info["plan"]["scale"] == pytest.approx(32 / 48, rel=0.1)
    assert detector.info["plan"]["detailed_side"] == detector.info["grid"]["object_size"] == 36
    assert names_at(detector, [CROWD[0], CROWD[1], CROWD[3]]) == ["disc", "square", "disc"]
    assert (metrics["model_labelled"], metrics["made_from"]) == (True, 2)
    assert "These are made scenes" in run.report.read_text()
    assert len(list(run.cut_outs.glob("*/*.png"))) == 12


def test_a_find_with_few_pixels_scores_a_little_lower(run):
    detector, (photo, _) = kp.Detector(run.path), shapes.draw([(0, 60, 60, 48)], (256, 192))
    search = detector.search(sizes=(1, 1))
    plain = detector.find(photo, replace(search, detailed_side=1))
    side = np.sqrt(boxes.areas(plain.boxes))[0]
    for detailed_side, factor in ((side, 1), (2 * side, 0.946)):
        found = detector.find(photo, replace(search, threshold=0.1, detailed_side=detailed_side))
        assert found.scores[0] == pytest.approx(factor * plain.scores[0], rel=1e-3)


def test_a_finds_score_does_not_depend_on_the_rest_of_the_photo(run):
    detector, alone = kp.Detector(run.path), [(0, 60, 60, 48)]
    others = [(1, x, 100, 24) for x in range(400, 600, 40)]
    one, many = (detector(shapes.draw(own, (640, 192))[0])[0] for own in (alone, alone + others))
    row = boxes.iou(one.boxes[:1], many.boxes).argmax()
    assert many.scores[row] == pytest.approx(one.scores[0], abs=1e-4)


def test_the_boxes_are_found_and_saved_as_model_labelled(run, true_boxes):
    description = json.loads(run.found_boxes.read_text())["info"]["description"]
    assert "model-labelled" in description.lower()
    data = kp.load_dataset(run.found_boxes, test_split=0)
    photos = {Path(photo.file).name: photo for photo in data.split("train")}
    for name, box in true_boxes.items():
        assert boxes.iou(box[None], photos[name].boxes)[0, 0] > 0.8, name
        assert data.class_names[photos[name].labels[0]] == Path(photos[name].file).parent.name
    assert len(photos["8.jpg"].labels) == 0
    assert min(Image.open(sheet).width for sheet in (run.found_sheet, run.cut_out_sheet)) > 1000


def test_corrected_boxes_are_read_and_are_never_replaced(run, home):
    folder = RunFolder(shutil.copytree(run.path, "corrected"))
    content = json.loads(folder.found_boxes.read_text())
    content["annotations"][0]["bbox"] = [10, 10, 40, 40]
    folder.found_boxes.write_text(json.dumps(content))
    with pytest.raises(kp.InputError, match="has been edited"):
        kp.train(config_for(home), folder.path, overwrite=True)
    assert json.loads(folder.found_boxes.read_text()) == content
    corrected = kp.load_dataset(folder.found_boxes, test_split=0).split("train")
    assert [[10, 10, 50, 50]] in [photo.boxes.tolist() for photo in corrected]


def test_a_deleted_or_replaced_cut_out_stays_so(run, home, until_training):
    folder = RunFolder(shutil.copytree(run.path, "edited"))
    deleted, replaced, *_ = sorted(folder.cut_outs.glob("disc/*.png"))
    deleted.unlink()
    Image.new("RGB", (9, 7), "red").save(replaced)
    task, _ = until_training(kp.train, config_for(home), folder.path, overwrite=True)
    shown = {one.path.name: pixels.shape for one, pixels in task._held.cut_outs}
    assert (deleted.name in shown, shown[replaced.name]) == (False, (7, 9, 4))
    sources = {entry.source for entry in task._held.entries.values()}
    assert len(sources) == 12 and not sources & {deleted.name, replaced.name}


def test_a_failed_class_stops_the_run_until_it_is_mended(until_training):
    shapes.save_class_folders(Path("photos"), count=9)
    Path("photos/nothing").mkdir()
    for seed in range(3):
        shapes.draw([], (256, 192), 100 + seed)[0].save(f"photos/nothing/{seed}.png")
    with pytest.raises(kp.InputError, match=r"(?s)nothing: found in 0 of 3.*resume"):
        kp.train(quick_config("photos"), "run")
    assert not RunFolder("run").model.exists()
    shutil.move("run/doubtful/nothing", "run/cutouts/nothing")
    assert "nothing" in until_training(kp.train, None, "run", resume=True)[1]["class_names"]


def test_finding_goes_on_after_a_kill(monkeypatch, until_training):
    shapes.save_class_folders(Path("many"), count=12)
    counts, find_objects = [], filling.find_objects

    def counted(photos, *rest):
        counts.append(len(photos))
        if len(counts) == 2:
            raise KeyboardInterrupt
        return find_objects(photos, *rest)

    monkeypatch.setattr(filling, "_PHOTOS_IN_A_GROUP", 6)
    monkeypatch.setattr(filling, "find_objects", counted)
    with pytest.raises(KeyboardInterrupt):
        kp.train(quick_config("many"), "run")
    until_training(kp.train, None, "run", resume=True)
    assert (counts, len(Bank(Path("run")).entries)) == ([6, 6, 6], 12)


def test_teaching_adds_a_class_without_the_first_photos(run, home, cli):
    before = {path: path.read_bytes() for path in run.path.rglob("*.*") if path.is_file()}
    (home / "photos").rename(home / "away")
    try:
        command = ["teach", "--model", run.path, "--data", home / "more", "--out", "more"]
        assert cli(*command, "--steps", 100)[0] == 0
    finally:
        (home / "away").rename(home / "photos")
    assert names_at(kp.Detector("more"), CROWD) == ["disc", "square", "triangle", "disc"]
    assert before == {path: path.read_bytes() for path in before}
    assert "never replaces" in cli(*command)[2]


def test_a_new_class_that_looks_like_an_old_one_is_taught_longer_beside_it(run, until_training):
    Path("more/ball").mkdir(parents=True)
    for seed in range(3):
        shapes.draw([(0, 90, 80, 48)], (256, 192), 50 + seed)[0].save(f"more/ball/{seed}.png")
    task, info = until_training(kp.Detector(run.path).teach, "more", out="taught")
    disc, square, ball = info["look_alikes"]
    assert disc > 0.7 > 0.3 > square >= ball == 0
    assert task.steps(None) > 150 and info["kept_share"] == 1
    assert task.haste == pytest.approx(2.5 * (1 + disc**2))
    paste = task._transforms_for(info)[1]
    assert paste.recipe.clear > task._transforms_for(info, held_out=True)[1].recipe.clear == 0
    disc, square, ball = np.bincount(paste.labels, [piece.weight for piece in paste.objects])
    assert ball > disc > 1.5 * square


def test_boxed_photos_may_hold_a_class_seldom_or_never(run, until_training, monkeypatch):
    monkeypatch.setattr(teaching_task, "_MOST_BOXED_PHOTOS", 2)
    listed = shapes.save_coco(Path("boxes")) / "train/boxes.json"
    content = json.loads(listed.read_text())
    content["categories"].append({"id": 3, "name": "unused"})
    listed.write_text(json.dumps(content))
    with pytest.warns(UserWarning, match="will not be found:\n  unused"):
        task, info = until_training(kp.Detector(run.path).teach, "boxes", out="taught")
    assert info["class_names"][-2:] == [rare := shapes.NAMES[2], "unused"]
    assert [one.name for one, _ in task._held.cut_outs].count(rare) == 4
    content["annotations"], content["categories"] = [], content["categories"][-1:]
    listed.write_text(json.dumps(content))
    shutil.rmtree("boxes/val")
    with pytest.raises(kp.InputError, match="unused: found in 0"):
        kp.Detector(run.path).teach("boxes", out="empty", forget=["disc", "square"])


def test_an_old_class_whose_cut_outs_are_gone_stops_a_teaching(run, home):
    shutil.copytree(run.path, "old")
    shutil.rmtree("old/cutouts/disc")
    with pytest.raises(kp.InputError, match="disc: found in 0"):
        kp.Detector("old").teach(home / "more", out="taught")


def test_a_forgotten_class_becomes_a_thing_to_ignore(run, until_training):
    task, info = until_training(kp.Detector(run.path).teach, out="less", forget="disc")
    assert (info["class_names"], info["scenes"]["clear"]) == (["square"], 0)
    assert [one.name for one, _ in task._held.cut_outs].count("_not") == 6
    with pytest.raises(kp.InputError, match="Choose from: disc, square"):
        kp.Detector(run.path).teach(out="other", forget="dsic")
    with pytest.raises(kp.InputError, match="not a run folder"):
        kp.Detector("digits").teach(out="other", forget="1")


def test_sorted_crops_and_unlabelled_photos_are_taught(run, until_training):
    Path("place").mkdir()
    shapes.draw([CROWD[0], CROWD[1], CROWD[3]], (256, 192))[0].save("place/tray.png")
    detector = kp.Detector(run.path)
    save_crops(detector("place/tray.png", sizes=(1, 1))[0], "finds")
    Path("finds/square").rename("finds/_not")
    task, _ = until_training(detector.teach, "finds", out="mended", unlabelled="place")
    new = [entry for entry in task.bank.entries.values() if entry.lesson]
    corrections = sorted((entry.names for entry in new if entry.kind == "correction"), key=len)
    assert corrections == [[], [None, "disc"], [None, "disc"]]
    (labelled,) = (entry for entry in new if entry.kind == "model-labelled")
    assert sorted(filter(None, labelled.names)) == ["disc", "disc", "square"]


def test_moved_crops_are_not_crowded_out_by_the_others(run, until_training, monkeypatch):
    monkeypatch.setattr(cut_out_task, "_MOST_PHOTOS", 8)
    monkeypatch.setattr(cut_out_task, "_PHOTOS_FOR_A_CLASS", 1)
    for seed in range(12):
        photo, placed = shapes.draw([(0, 60 + seed, 60, 48)], (256, 192), seed)
        found = kp.Detections(np.array([0]), np.array([0.9]), placed, ["disc"], (192, 256))
        name = "square" if seed == 11 else "disc"
        (crop,) = save_crops(
            replace(found, class_names=[name], file=f"z{seed:02}", _image=photo), "x"
        )
        Path("finds/disc").mkdir(parents=True, exist_ok=True)
        shutil.move(crop, "finds/disc")
    task, info = until_training(kp.Detector(run.path).teach, "finds", out="mended")
    sources = sorted(entry.source for entry in task.bank.entries.values() if entry.lesson)
    assert 1 < len(sources) <= 6 and sources[-1] == "z11_1.png"
    assert info["kept_share"] == 0.7 and task.haste <= 2


def test_a_teaching_from_its_own_labels_keeps_half_of_its_change(run, monkeypatch):
    def shift(_, model, *rest):
        bias = model.get_layer("boxes").bias
        bias.assign(bias + 0.2)
        return {"loss": 1.0}

    monkeypatch.setattr(FitEngine, "run_epoch", shift)
    shapes.draw(CROWD[:2], (256, 192))[0].save("tray.png")
    old = kp.Detector(run.path)
    new = old.teach(out="placed", unlabelled="tray.png")
    for model in (new.model, keras.models.load_model("placed/checkpoint.keras", compile=False)):
        assert_close(model.get_layer("boxes").bias, old.model.get_layer("boxes").bias + 0.1)


def test_a_first_run_labels_the_place_midway_and_then_trains_on_it(run, home, monkeypatch):
    pasted = []

    def count_pieces(_, model, batches, *rest):
        pasted.append(len(batches.transforms[1].objects))
        return {"loss": 1.0}

    monkeypatch.setattr(FitEngine, "run_epoch", count_pieces)
    shapes.draw(CROWD[:2], (256, 192))[0].save("tray.png")
    start = {"from_model": run.path, "backbone": None, "depth": None}
    kp.train(config_for(home, epochs=2, unlabelled="tray.png", **start), "placed")
    (labelled,) = (entry for entry in Bank(Path("placed")).entries.values() if entry.lesson)
    assert sorted(filter(None, labelled.names)) == ["disc", "square"]
    assert (labelled.kind, pasted[1] - pasted[0]) == ("model-labelled", 2)


def test_fine_tuning_names_the_classes_that_it_loses(run, home, until_training):
    config = kp.TrainConfig(home / "more", task="detect", from_model=run.path)
    with pytest.warns(UserWarning, match=r"(?s)teach.*disc.*square"):
        until_training(kp.train, config, "tuned")


def test_small_images_cut_to_their_object_are_used_whole(sample, monkeypatch):
    def stop(task, model):
        raise Reached(kp.model_info(model)["plan"])

    images, labels = sample.split("train").sample(80).arrays()
    np.savez("digits.npz", images=images, labels=labels)
    monkeypatch.setattr(box_task.DetectionTask, "batches", stop)
    with pytest.raises(Reached) as stopped:
        kp.train(quick_config("digits.npz"), "run")
    (plan,) = stopped.value.args
    assert (plan["scale"], plan["anywhere"]) == (pytest.approx(plan["object_size"] / 28), False)
