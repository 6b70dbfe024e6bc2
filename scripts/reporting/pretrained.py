"""The pretrained models' measurements and tables."""

from pathlib import Path
from typing import Any

import keras
import numpy as np

import keras_pscaps as kp
from keras_pscaps.files import read_json, write_json
from keras_pscaps.training.run_folder import RunFolder
from reporting import RESULTS, Table, percent, published, robustness_table

NAMES = {"mnist": "MNIST", "fashion_mnist": "Fashion-MNIST", "cifar10": "CIFAR-10"}


def blank_score(model: keras.Model, channels: int) -> float:
    """The highest score on black, grey and white images."""
    blanks = np.array([0, 128, 255]).reshape(3, 1, 1, 1) * np.ones((224, 224, channels))
    return float(model.predict_on_batch(blanks).max())


def measure(name: str, run: Path) -> None:
    """Scores the packaged weights on the test split of the run that made them."""
    folder = RunFolder(run)
    config = folder.read_config()
    model = kp.load_model(name)
    data = kp.load_dataset(config.data, data_dir=config.data_dir)
    results = {
        "run": read_json(folder.metrics),
        "pairs": kp.evaluate_pair_seeds(model, data, seeds=5),
        "rows": kp.evaluate_scenes(model, data, (1, 2, 3, 5), limit=2000),
        "scatter": kp.evaluate_scenes(model, data, (1, 2), layout="scatter", limit=2000),
        "clutter": kp.evaluate_scenes(model, data, (1, 2), layout="clutter", limit=300),
        "blank": blank_score(model, data.input_shape[2]),
        "maps": kp.score_maps(model, kp.make_scenes(data.split("test"), data.num_classes)),
        "robustness": kp.evaluate_robustness(model, data, limit=500),
    }
    write_json(RESULTS / f"{name}.json", results)


def accuracy_table(results: dict[str, Any]) -> Table:
    table: Table = [["", "Epochs", "Minutes", "SA", "TA", "TCA", "Published SA / TA / TCA"]]
    for name, r in results.items():
        pairs = [
            f"{percent(p['mean'], 2)} ± {percent(p['interval'][1] - p['mean'], 2)}"
            for p in r["pairs"].values()
        ]
        budget = r["run"]["epochs"], round(r["run"]["training_seconds"] / 60)
        sa = percent(r["run"]["sa"], 2)
        table.append([NAMES[name], *budget, sa, *pairs, published(name, "ps")])
    return table


def _top_k_and_exact_set(row: dict[str, Any]) -> str:
    return f"{percent(row['top_k'])} / {percent(row['exact_set'])}"


def rows_table(results: dict[str, Any]) -> Table:
    table: Table = [["Top-k / exact set", "Threshold", "1", "2", "3", "5"]]
    for name, r in results.items():
        cells = map(_top_k_and_exact_set, r["rows"])
        table.append([NAMES[name], r["run"]["threshold"], *cells])
    return table


def space_table(results: dict[str, Any]) -> Table:
    table: Table = [["", "Blank", "Scattered 1", "Scattered 2", "Cluttered 1", "Cluttered 2"]]
    for name, r in results.items():
        cells = map(_top_k_and_exact_set, r["scatter"] + r["clutter"])
        table.append([NAMES[name], f"{r['blank']:.2f}", *cells])
    return table


def maps_table(results: dict[str, Any]) -> Table:
    table: Table = [
        ["Pointing / mass / deletion", "Class maps", "Grad-CAM", "Noise", "Random weights"]
    ]
    for name, r in results.items():
        cells = [
            f"{percent(m['pointing'])} / {percent(m['mass'])} / {m['deletion']:.2f}"
            for m in r["maps"].values()
        ]
        table.append([NAMES[name], *cells])
    return table


def tables() -> dict[str, Table]:
    results = {name: read_json(RESULTS / f"{name}.json") for name in NAMES}
    curves = {NAMES[name]: [r["robustness"]] for name, r in results.items()}
    return {
        "pretrained accuracy": accuracy_table(results),
        "pretrained rows": rows_table(results),
        "pretrained space": space_table(results),
        "pretrained maps": maps_table(results),
        "pretrained robustness": robustness_table(curves),
    }
