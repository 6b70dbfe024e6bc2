"""A damaged run folder or a nonsense option gets one message that names it, and no traceback."""

import os
import shutil
import zipfile
from pathlib import Path

import pytest
import shapes
from footage import save_clip
from helpers import ROOT, command_parsers, make_class_folders, noise, save_image
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from PIL import Image

import keras_pscaps as kp

pytestmark = pytest.mark.slow

FILES = [
    "config.json",
    "images.json",
    "metrics.json",
    "history.csv",
    "checkpoint.keras",
    "model.keras",
]
# Any large number is a fine seed, or a fine "at most". A huge learning rate fails in training.
UNBOUNDED = {("evaluate", "seed"), ("evaluate", "limit"), ("calibrate", "max_objects")}


def numeric_options():
    return [
        (command, action)
        for command, parser in command_parsers().items()
        for action in parser._actions
        if action.type in (int, float)
    ]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    data = make_class_folders(home / "data")
    options = {"epochs": 1, "batch_size": 8, "depth": 1, "validation_split": 0.2}
    kp.train(kp.TrainConfig(data, head="gmp", **options), home / "run")
    shapes.save_coco(home / "boxes")
    shutil.unpack_archive(ROOT / "tests/released/format_2.zip", home / "released")
    (home / "released/finished").rename(home / "detector")
    save_image(home / "a.png", noise(12, 12, 1))
    save_clip(home / "clip.mp4", [Image.new("RGB", (64, 64))] * 2)
    return home


@pytest.mark.parametrize(
    ("command", "action"), numeric_options(), ids=lambda x: getattr(x, "dest", x)
)
@settings(
    max_examples=4,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(data=st.data())
def test_every_numeric_option(command, action, data, home, cli):
    nonsense = st.integers(-(10**6), -1)
    if (command, action.dest) not in UNBOUNDED and action.dest != "learning_rate":
        nonsense |= st.integers(10**20, 10**30)
    if action.type is float:
        nonsense |= st.sampled_from(["nan", "inf"])
    value, flag = data.draw(nonsense), action.option_strings[0]
    detects = command in ("detect", "export", "track", "serve") or action.dest in ("steps", "sizes")
    model = ["--model", "digits" if detects else home / "run"]
    arguments = {
        "train": ["--data", home / "data", *(["--task", "detect"] * detects)],
        "compare": ["--data", home / "data"],
        "evaluate": [*model, *["--data", home / "boxes"] * detects],
        "export": model,
        "calibrate": model,
        "serve": [*model, "--port", 0],
        "track": [*model, home / "clip.mp4"],
        "reproduce": ["--data", "mnist", "--data-dir", home / "data"],
        "teach": ["--model", home / "detector", "--forget", "0", "--out", "taught"],
    }.get(command, [*model, home / "a.png"])
    count = action.nargs if isinstance(action.nargs, int) else 1
    status, output, error = cli(command, *arguments, flag, *[value] * count)
    assert (status, output, error.count("error:")) == (1, "", 1)
    assert flag in error or action.dest in error


def damage(path, how):
    if how == "missing":
        path.unlink()
    elif how == "wrong shape" and path.suffix == ".keras":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("history.json", "[1]")
    elif how == "wrong shape":
        path.write_text("[1]")
    else:
        os.truncate(path, 0 if how == "empty" else path.stat().st_size // 2)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("how", ["missing", "empty", "cut short", "wrong shape"])
def test_every_file_of_a_run(name, how, home, cli):
    shutil.copytree(home / "run", "run")
    damage(Path("run", name), how)
    for command in (
        ["evaluate", "--model", "run", "--data", home / "data"],
        ["train", "--resume", "run"],
    ):
        status, output, error = cli(*command)
        if status:
            assert (output, error.count("error:"), name in error) == ("", 1, True)
        else:
            assert "SA" in output
    # A run that is said to be whole has a model that opens.
    assert status or kp.model_info(kp.load_model("run"))["head"] == "gmp"
