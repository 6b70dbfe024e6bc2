"""Measures a pretrained model, and writes the tables of docs/results.md from such measurements.

python scripts/results.py measure mnist runs/mnist
python scripts/results.py tables
"""

import argparse
import re
from pathlib import Path
from typing import Any

from keras_pscaps.files import read_json, write_json, write_text

DOCS = Path(__file__).parents[1] / "docs"
NAMES = {"mnist": "MNIST", "fashion_mnist": "Fashion-MNIST", "cifar10": "CIFAR-10"}
# SA, TA and TCA of the PS network in arXiv 1901.10112, in percent.
PUBLISHED = {
    "mnist": (99.66, 99.41, 99.41),
    "fashion_mnist": (93.92, 88.34, 87.26),
    "cifar10": (88.88, 77.80, 76.90),
}

Table = list[list[Any]]


def measure(name: str, run: Path) -> None:
    """Scores the packaged weights on the test split of the run that made them."""
    import numpy as np

    import keras_pscaps as kp
    from keras_pscaps.training.run_folder import RunFolder

    folder = RunFolder(run)
    config = folder.read_config()
    model = kp.load_model(name)
    data = kp.load_dataset(config.data, data_dir=config.data_dir)
    blanks = np.array([0, 128, 255]).reshape(3, 1, 1, 1) * np.ones((224, 224, data.input_shape[2]))
    results = {
        "run": read_json(folder.metrics),
        "pairs": kp.evaluate_pair_seeds(model, data, seeds=5),
        "rows": kp.evaluate_scenes(model, data, (1, 2, 3, 5), limit=2000),
        "scatter": kp.evaluate_scenes(model, data, (1, 2), layout="scatter", limit=2000),
        "clutter": kp.evaluate_scenes(model, data, (1, 2), layout="clutter", limit=300),
        "blank": float(model.predict_on_batch(blanks).max()),
        "maps": kp.score_maps(model, kp.make_scenes(data.split("test"), data.num_classes)),
        "robustness": kp.evaluate_robustness(model, data, limit=500),
    }
    if config.from_model:
        results["earlier_epochs"] = len(RunFolder(config.from_model).read_history())
    write_json(DOCS / "results" / f"{name}.json", results)


def percent(value: float, digits: int = 1) -> str:
    return f"{100 * value:.{digits}f}"


def accuracy_table(results: dict[str, Any]) -> Table:
    table: Table = [["", "Epochs", "Minutes", "SA", "TA", "TCA", "Published SA / TA / TCA"]]
    for name, r in results.items():
        pairs = [
            f"{percent(p['mean'], 2)} ± {percent(p['interval'][1] - p['mean'], 2)}"
            for p in r["pairs"].values()
        ]
        published = " / ".join(f"{value:.2f}" for value in PUBLISHED[name])
        epochs = " + ".join(str(n) for n in (r.get("earlier_epochs"), r["run"]["epochs"]) if n)
        budget = epochs, round(r["run"]["training_seconds"] / 60)
        table.append([NAMES[name], *budget, percent(r["run"]["sa"], 2), *pairs, published])
    return table


def rows_table(results: dict[str, Any]) -> Table:
    table: Table = [["Top-k / exact set", "Threshold", "1", "2", "3", "5"]]
    for name, r in results.items():
        cells = [f"{percent(row['top_k'])} / {percent(row['exact_set'])}" for row in r["rows"]]
        table.append([NAMES[name], r["run"]["threshold"], *cells])
    return table


def space_table(results: dict[str, Any]) -> Table:
    table: Table = [["", "Blank", "Scattered 1", "Scattered 2", "Cluttered 1", "Cluttered 2"]]
    for name, r in results.items():
        cells = [percent(row["top_k"]) for row in r["scatter"] + r["clutter"]]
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


def robustness_table(results: dict[str, Any]) -> Table:
    shown = {
        "Unchanged": ("rotation", 0),
        "Rotated 30°": ("rotation", 30),
        "Rotated 60°": ("rotation", 60),
        "Shifted 20%": ("shift", 0.2),
        "Half size": ("scale", 0.5),
        "Sheared 30°": ("shear", 30),
        "Shuffled 2×2": ("shuffle", 2),
        "Shuffled 4×4": ("shuffle", 4),
    }
    table: Table = [["", *shown]]
    for name, r in results.items():
        found = {(row["change"], row["amount"]): row["accuracy"] for row in r["robustness"]}
        table.append([NAMES[name], *(percent(found[key]) for key in shown.values())])
    return table


def heads_table(comparison: dict[str, Any]) -> Table:
    table: Table = [["Head", "SA", "TA", "TCA", "Top-3"]]
    for head, (run,) in comparison["runs"].items():
        scores = run["sa"], run["ta"], run["tca"], run["objects_3"]["top_k"]
        table.append([f"`{head}`", *map(percent, scores)])
    return table


def write_tables() -> None:
    results = {name: read_json(DOCS / "results" / f"{name}.json") for name in NAMES}
    page = (DOCS / "results.md").read_text(encoding="utf-8")
    makers = (accuracy_table, rows_table, space_table, maps_table, robustness_table)
    tables = {make.__name__: make(results) for make in makers}
    tables["heads_table"] = heads_table(read_json(DOCS / "results/comparison_mnist_sample.json"))
    for name, (header, *rows) in tables.items():
        lines = [f"| {' | '.join(map(str, r))} |\n" for r in (header, ["---"] * len(header), *rows)]
        marker = f"<!-- {name} -->\n\n"
        page = re.sub(rf"{marker}((\|.*\n)+\n)?", f"{marker}{''.join(lines)}\n", page)
    write_text(DOCS / "results.md", page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    measuring = commands.add_parser("measure")
    measuring.add_argument("name", choices=NAMES)
    measuring.add_argument("run", type=Path)
    commands.add_parser("tables")
    args = parser.parse_args()
    if args.command == "measure":
        measure(args.name, args.run)
    else:
        write_tables()


if __name__ == "__main__":
    main()
