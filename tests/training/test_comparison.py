"""`compare` and `reproduce`."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from helpers import noise, save_shapes
from scipy.io import savemat

import keras_pscaps as kp
from keras_pscaps.reporting import tables
from keras_pscaps.training.classifier.variants import folder_stem, variants_of
from keras_pscaps.training.engines import FitEngine


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


@pytest.mark.slow
def test_compare_varies_a_setting_and_resumes(cli, monkeypatch, tmp_path):
    data = save_shapes("shapes.npz", 30)
    command = ["compare", "--data", data, *["--epochs", "1", "--depth", "1", "--batch-size", "24"]]
    command += ["--validation-split", "0", "--objects", "3", "--vary", "iterations=1,2"]
    assert cli(*command, "--heads", "ps:dynamic")[0] == 0
    monkeypatch.setattr(FitEngine, "run_epoch", None)
    status, table, _ = cli(*command, "--heads", "ps", "--routings", "dynamic")
    assert (status, "top 3" in table) == (0, True)
    assert (
        kp.model_info(kp.load_model("comparison/ps-dynamic_iterations-2_seed0"))["iterations"] == 2
    )
    first, second = rows_of("comparison/seeds.csv")
    gap = next(row for row in rows_of("comparison/differences.csv") if row["measure"] == "sa")
    assert float(gap["difference"]) == pytest.approx(float(second["sa"]) - float(first["sa"]))
    assert f"{int(first['parameters']):,}" in Path("comparison/table.tex").read_text()
    assert Path("comparison/curves.pdf").read_bytes().startswith(b"%PDF")
    page = Path("comparison/report.html").read_text()
    assert page.count("data:image/png") == 2
    assert str(tmp_path) not in page + Path("comparison/comparison.json").read_text()


@pytest.mark.slow
def test_reproduce_on_the_publishers_files(cli):
    content = {"X": noise(32, 32, 3, 10), "y": np.array([[10, *range(1, 10)]]).T}
    savemat("train_32x32.mat", content)
    savemat("test_32x32.mat", content | {"X": noise(32, 32, 3, 10, seed=1)})
    command = "reproduce --data svhn --data-dir . --heads ps --epochs 1 --depth 1"
    status, table, _ = cli(*command.split())
    run = json.loads(Path("paper/svhn/ps_seed0/metrics.json").read_text())
    assert status == 0
    assert " / ".join(f"{100 * run[key]:.2f}" for key in ("sa", "ta", "tca")) in table
    assert "96.24 / 84.54 / 84.10" in table
    curves = {row["measure"]: float(row["value"]) for row in rows_of("paper/svhn/curves.csv")}
    assert all(curves[f"test_{key}"] == run[key] for key in ("sa", "ta", "tca"))


def test_means_and_paired_differences():
    def runs(*values):
        return [{"seed": i, "parameters": 1200, "sa": sa} for i, sa in enumerate(values)]

    both = {"a_b": runs(0.5, 0.7, 0.9), "c": runs(0.51, 0.72, 0.93)}
    results = {"runs": both, "table": tables.means(both), "differences": tables.differences(both)}
    rows = tables.table_rows(results)
    assert tables.difference_rows(results)[1] == ["c", "a_b", "SA", "+2.00", "-0.48 to +4.48"]
    assert "| a_b | 1,200 | 70.00 ± 20.00 |" in tables.markdown(rows)
    assert r"a\_b & 1,200 & 70.00 $\pm$ 20.00 \\" in tables.latex(rows)


def test_any_setting_of_a_run_or_of_its_recipe_can_vary():
    vary = {"iterations": [1, 2], "weight-decay": [0.5]}
    variants = variants_of(kp.TrainConfig("mnist"), ["gap", "ps"], [], vary)
    assert [*variants][:2] == ["gap weight_decay=0.5", "ps iterations=1 weight_decay=0.5"]
    assert [v.full_recipe().weight_decay for v in variants.values()] == [0.5] * 3
    assert "/" not in folder_stem("ps backbone=../mine.keras")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("seed=1,2", "--seeds"),
        ("flip=maybe", "yes or no"),
        ("depth=1,0", "depth"),
        ("x=1", "epochs"),
    ],
)
def test_a_bad_setting_is_refused_before_any_training(setting, message, cli):
    assert message in cli("compare", "--data", "mnist_sample", "--vary", setting)[2]
    assert not Path("comparison").exists()
