"""Run folders: what they hold, and that nothing in them is lost."""

import csv
import json
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import COMMAND, make_class_folders, noise, save_image, save_shapes

import keras_pscaps as kp
from keras_pscaps.training import setup
from keras_pscaps.training.engines import FitEngine
from keras_pscaps.training.run_folder import FORMAT, RunFolder, locked

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_reports")]

NAMES = ("<img src=x onerror=alert(1)>", "=1+1", "猫 $x^$")
EPOCHS = 4
# Kills the process outright, halfway through writing the checkpoint of epoch 2.
DIE_WHILE_WRITING = """
import os, signal, sys, zipfile, keras_pscaps.cli.main
write = zipfile.ZipFile.writestr
def writestr(self, name, text):
    if name == "history.json" and '"epoch": 2' in text:
        os.truncate(self.filename, 1000)
        os.kill(os.getpid(), signal.SIGKILL)
    write(self, name, text)
zipfile.ZipFile.writestr = writestr
keras_pscaps.cli.main.main()
"""


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    data = make_class_folders(tmp_path_factory.mktemp("data"), NAMES, per_class=40)
    return kp.TrainConfig(data, epochs=EPOCHS, batch_size=8, validation_split=0.1, seed=3, depth=1)


@pytest.fixture(scope="module")
def finished(config, tmp_path_factory):
    folder = RunFolder(tmp_path_factory.mktemp("run"))
    kp.train(config, folder.path)
    return folder


def history(folder):
    rows = list(csv.DictReader(folder.history.read_text().splitlines()))
    return [{key: value for key, value in row.items() if key != "seconds"} for row in rows]


def test_run_folder(finished):
    header, metrics = (json.loads(p.read_text()) for p in (finished.config, finished.metrics))
    assert (header["format"], header["config"]["seed"]) == (FORMAT, 3)
    assert {"keras", "keras_pscaps", "python"} <= header["versions"].keys()
    assert metrics["sa"] == 1
    assert {"epoch", "loss", "val_sa", "val_ta", "val_tca"} <= history(finished)[0].keys()
    assert len(history(finished)) == len(list(finished.heatmaps.iterdir())) == EPOCHS
    assert list(finished.tensorboard.glob("events.*"))


def test_report_is_self_contained_and_keeps_text_as_text(finished):
    page = finished.report.read_text()
    assert "&lt;img src=x onerror=alert(1)&gt;" in page
    assert page.count("<img") == page.count('<img src="data:image/png') == 1 + 12 + EPOCHS
    assert "<script" not in page


def test_kills_and_ctrl_c_change_nothing(config, finished):
    folder = RunFolder("my run")
    options = [
        "--epochs",
        str(EPOCHS),
        "--batch-size=8",
        "--validation-split=0.1",
        "--seed=3",
        "--depth=1",
    ]
    start = ["train", "--data", str(config.data), "--out", "my run", *options]
    died = subprocess.run([sys.executable, "-c", DIE_WHILE_WRITING, *start], check=False)
    assert died.returncode == -signal.SIGKILL
    assert len(folder.read_history()) == 1
    assert list(folder.path.glob(".partial-*"))

    def interrupt(how):
        epochs = len(folder.read_history())
        process = subprocess.Popen(
            [*COMMAND, "train", "--resume", "my run"],
            stderr=subprocess.PIPE,
            text=True,
            # Tests run as a background job inherit a Ctrl-C that is ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
        )
        while process.poll() is None and len(folder.read_history()) == epochs:
            time.sleep(0.02)
        process.send_signal(how)
        return process.communicate()[1], process.returncode

    message, status = interrupt(signal.SIGINT)
    assert status == 130
    assert "keras-pscaps train --resume 'my run'" in message
    assert "Traceback" not in message and "oneDNN" not in message

    kp.train(None, folder.path, resume=True)
    assert history(folder) == history(finished)
    resumed, unbroken = (kp.load_model(f.path).get_weights() for f in (folder, finished))
    assert all(map(np.array_equal, resumed, unbroken))
    assert not list(folder.path.glob(".partial-*"))


def test_a_run_is_never_replaced_unasked(config, finished):
    shutil.copytree(finished.path, "run")
    with pytest.raises(kp.InputError, match=r"--resume.*--overwrite"):
        kp.train(config, "run")
    with pytest.raises(kp.InputError, match="epochs from 4 to 9"):
        kp.train(replace(config, epochs=9), "run", resume=True)
    with pytest.raises(kp.InputError, match="Unknown head"):
        kp.train(replace(config, head="pss"), "run", overwrite=True)
    assert kp.train(config, "run", resume=True) == json.loads(finished.metrics.read_text())


def test_two_processes_cannot_share_a_folder():
    with locked(Path("run")):
        command = [*COMMAND, "train", "--data", "mnist_sample"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert result.stderr.startswith("error: run is in use by another process.")


def test_resume_refuses_other_data_and_later_formats(finished, folders):
    shutil.copytree(finished.path, "run")
    folder = RunFolder("run")
    folder.metrics.unlink()
    with pytest.raises(kp.InputError, match="not what this run started with"):
        kp.train(replace(folder.read_config(), data=folders), "run", resume=True)
    folder.config.write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(kp.InputError, match="Upgrade"):
        kp.train(None, "run", resume=True)


def test_non_finite_loss_keeps_the_last_good_checkpoint(cli, monkeypatch):
    run_epoch = FitEngine.run_epoch

    def diverge(self, model, batches, epoch, progress):
        if epoch == 1:
            model.get_layer("gap_output").bias.assign([np.nan] * 3)
        return run_epoch(self, model, batches, epoch, progress)

    monkeypatch.setattr(FitEngine, "run_epoch", diverge)
    status, _, message = cli(
        "train", "--data", save_shapes("shapes.npz"), "--head", "gap", "--depth", 1
    )
    assert status == 1
    assert "Epoch 1 is kept" in message
    assert len(RunFolder("run").read_history()) == 1
    assert all(np.isfinite(w).all() for w in kp.load_model("run/checkpoint.keras").get_weights())


def test_fine_tuning_on_new_classes_over_an_old_run(cli, finished, tmp_path):
    shutil.copytree(finished.path, "run")
    Path("run/notes.txt").write_text("mine")
    data = make_class_folders(tmp_path / "new", ("p", "q"))
    options = ["--from", finished.path, "--epochs", 1, "--lr", 1e-7, "--overwrite"]
    assert cli("train", "--data", data, *options)[0] == 0
    tuned, source = kp.load_model("run"), kp.load_model(finished.path)
    assert kp.model_info(tuned)["class_names"] == ["p", "q"]
    kernels = [model.get_layer("stage2_block1_conv1").kernel.numpy() for model in (tuned, source)]
    np.testing.assert_allclose(*kernels, atol=1e-4)
    assert Path("run/notes.txt").read_text() == "mine"
    assert len(list(Path("run/heatmaps").iterdir())) == 1


def test_a_run_that_replaces_its_source_keeps_it_until_an_epoch_is_done(
    config, finished, monkeypatch
):
    def interrupted(*_):
        raise KeyboardInterrupt

    shutil.copytree(finished.path, "run")
    with pytest.raises(kp.InputError, match="would replace"):
        kp.train(replace(config, backbone="run/model.keras"), "run", overwrite=True)
    again = replace(config, from_model="run/checkpoint.keras", epochs=1)
    monkeypatch.setattr(FitEngine, "run_epoch", interrupted)
    with pytest.raises(KeyboardInterrupt):
        kp.train(again, "run", overwrite=True)
    started = []
    monkeypatch.setattr(FitEngine, "run_epoch", lambda _, m, *__: interrupted(started.append(m)))
    with pytest.raises(KeyboardInterrupt):
        kp.train(None, "run", resume=True)
    kernels = (
        m.get_layer("ps_head").kernel.numpy() for m in (*started, kp.load_model(finished.path))
    )
    np.testing.assert_array_equal(*kernels)


def test_large_photos_are_shrunk_and_few_get_small_batches():
    for index in range(20):
        save_image(Path(f"large/{index % 2}/{index}.png"), noise(120, 180, 3, seed=index))
    config = kp.TrainConfig("large").resolved()
    data = setup.load_data(config, None)
    assert (data.input_shape, setup.batch_size(config, data)) == ((64, 96, 3), 8)
    with pytest.raises(kp.InputError, match="past the limit"):
        setup.load_data(replace(config, data="never read", image_size=3000), None)


def test_evaluate_and_predict_from_a_run_folder(cli, config, finished):
    metrics = json.loads(finished.metrics.read_text())
    for data in ([], ["--data", config.data]):
        scores = json.loads(cli("evaluate", "--model", finished.path, "--json", *data)[1])
        assert scores == {"images": 24, **{key: metrics[key] for key in ("sa", "ta", "tca")}}
    table = cli("predict", "--model", finished.path, config.data / "=1+1", "--csv")[1]
    assert {row["class"] for row in csv.DictReader(table.splitlines())} == {"'=1+1"}
