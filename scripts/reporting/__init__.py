"""The measurements in `docs/results/`, and the tables that `results.py` makes of them."""

from pathlib import Path
from statistics import mean, stdev
from typing import Any

DOCS = Path(__file__).parents[2] / "docs"
RESULTS = DOCS / "results"

Table = list[list[Any]]
Curve = list[dict[str, Any]]

# SA, TA and TCA in arXiv 1901.10112, in percent.
PUBLISHED = {
    "mnist": {
        "cnn": (99.65, 62.74, 11.95),
        "fc": (99.64, 94.35, 73.12),
        "ps": (99.66, 99.41, 99.41),
    },
    "fashion_mnist": {
        "cnn": (94.80, 33.44, 7.59),
        "fc": (94.66, 44.88, 3.47),
        "ps": (93.92, 88.34, 87.26),
    },
    "cifar10": {
        "cnn": (89.83, 40.16, 8.00),
        "fc": (90.01, 67.15, 27.54),
        "ps": (88.88, 77.80, 76.90),
    },
}
_SHOWN_CHANGES = {
    "Unchanged": ("rotation", 0),
    "Rotated 30°": ("rotation", 30),
    "Rotated 60°": ("rotation", 60),
    "Shifted 20%": ("shift", 0.2),
    "Half size": ("scale", 0.5),
    "Sheared 30°": ("shear", 30),
    "Shuffled 2×2": ("shuffle", 2),
    "Shuffled 4×4": ("shuffle", 4),
}


def percent(value: float, digits: int = 1) -> str:
    return f"{100 * value:.{digits}f}"


def with_spread(value: float, spread: float | None) -> str:
    return percent(value) + ("" if spread is None else f" ± {percent(spread)}")


def over_seeds(values: list[float]) -> str:
    return with_spread(mean(values), stdev(values) if len(values) > 1 else None)


def published(data: str, head: str) -> str:
    return " / ".join(f"{value:.2f}" for value in PUBLISHED[data].get(head, ()))


def robustness_table(curves: dict[str, list[Curve]]) -> Table:
    """A row a name, over that name's seeds."""
    table: Table = [["", *_SHOWN_CHANGES]]
    for name, seeds in curves.items():
        found = [{(row["change"], row["amount"]): row["accuracy"] for row in s} for s in seeds]
        cells = (over_seeds([seed[key] for seed in found]) for key in _SHOWN_CHANGES.values())
        table.append([name, *cells])
    return table
