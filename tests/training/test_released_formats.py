"""What released versions stored still opens.

`released/format_1.zip` was written by commit 47bccbc: a run of a shallow `ps` network stopped after
the first of two epochs, its data, and its model's scores on the first six images.

`released/format_2.zip` was written by commit 77fb9d5: a detector from class folders, finished and
half done, one from boxes, half done, their photos, and what the finished one finds in a crowd.

`released/format_3.zip` was written by commit 375a807: a finished detector with its bank of
cut-outs, without its photos, sheets and checkpoint, and what it finds in a crowd.
"""

import shutil
from functools import partial
from pathlib import Path

import keras
import numpy as np
import pytest
from helpers import ROOT, assert_close, scores_of
from shapes import quick_config

import keras_pscaps as kp
from keras_pscaps.files import write_json
from keras_pscaps.training.detector import made_scores
from keras_pscaps.training.engines import FitEngine
from keras_pscaps.training.run_folder import RunFolder


def stored_run(name):
    folder = RunFolder(name)
    written_by = folder.read_header()["versions"]["keras"]
    if [*map(int, keras.__version__.split(".")[:2])] < [*map(int, written_by.split(".")[:2])]:
        pytest.skip(f"Keras cannot be relied on to open a file from the later {written_by}")
    return folder


@pytest.fixture
def folder():
    shutil.unpack_archive(ROOT / "tests/released/format_1.zip")
    return stored_run("run")


def test_models_give_the_same_scores(folder):
    images = np.load("shapes.npz")["images"][:6]
    for model in (kp.load_model("run"), keras.models.load_model(folder.checkpoint)):
        assert_close(scores_of(model, images), np.load("scores.npy"))


@pytest.mark.slow
def test_a_stopped_run_resumes_under_its_own_recipe(folder):
    config = kp.TrainConfig("shapes.npz", epochs=2, batch_size=8, validation_split=0)
    assert kp.train(config, "run", resume=True)["epochs"] == 2
    first, second = folder.read_history()
    assert second["loss"] < first["loss"]
    optimizer = keras.models.load_model(folder.checkpoint).optimizer
    assert (int(optimizer.iterations), optimizer.kernel_rates) == (20, {})


@pytest.fixture
def detectors():
    shutil.unpack_archive(ROOT / "tests/released/format_2.zip")
    return stored_run("finished")


@pytest.mark.parametrize(
    ("number", "name", "sizes"), [(2, "finished", None), (3, "run", (0.5, 16))]
)
def test_a_detector_finds_the_same_objects(number, name, sizes):
    """At the sizes that its release searched. Format 3's stopped a level short of today's."""
    shutil.unpack_archive(ROOT / f"tests/released/format_{number}.zip")
    (found,) = kp.detect(stored_run(name).path, "crowd.jpg", sizes=sizes)
    stored = np.load("found.npz")
    is_same = (
        (np.abs(stored["boxes"][:, None] - found.boxes).max(axis=-1) <= 0.05)
        & (np.abs(stored["scores"][:, None] - found.scores) <= 1e-4)
        & (stored["labels"][:, None] == found.labels)
    )
    assert is_same.any(axis=1).mean() > 0.9 and is_same.any(axis=0).mean() > 0.9
    # On plain ground, places score alike, and the processor's rounding picks the peak among them.
    for score in (*stored["scores"][~is_same.any(axis=1)], *found.scores[~is_same.any(axis=0)]):
        assert np.sum(np.abs(stored["scores"] - score) <= 1e-4) > 1


@pytest.mark.slow
def test_a_detector_from_class_folders_resumes_as_it_would_have_gone_on(detectors):
    kp.train(quick_config("photos", steps=60), "half", resume=True)
    resumed, whole = RunFolder("half").read_history(), detectors.read_history()
    assert resumed[1]["loss"] == pytest.approx(whole[1]["loss"], rel=0.02)


@pytest.mark.slow
def test_a_detector_from_boxes_resumes_and_can_be_taught_while_its_photos_exist(detectors):
    assert kp.train(quick_config("boxed"), "half_boxed", resume=True)["epochs"] == 2
    header = detectors.read_header()
    for place in ("gone", "photos"):
        header["config"]["data"] = place
        write_json(detectors.config, header)
        teaching = partial(kp.Detector("finished").teach, out=f"{place}2", forget="disc", steps=1)
        if place == "gone":
            with pytest.raises(kp.InputError, match="needs the photos that it learnt from"):
                teaching()
    assert teaching().info["class_names"] == ["square", "triangle"]
    assert len(list(Path("photos2/cutouts/square").iterdir())) == 4


@pytest.mark.slow
def test_a_stored_bank_of_cut_outs_can_be_taught(monkeypatch):
    shutil.unpack_archive(ROOT / "tests/released/format_3.zip")
    monkeypatch.setattr(FitEngine, "run_epoch", lambda *_: {"loss": 1.0})
    monkeypatch.setattr(made_scores, "_SCENES", 1)
    taught = kp.Detector(stored_run("run").path).teach(out="less", forget="disc")
    assert taught.info["class_names"] == ["square", "triangle"]
    assert len(list(Path("less/cutouts").glob("*/*.png"))) == 9
