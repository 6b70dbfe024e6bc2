"""A comparison's figures: for each seed, as means, and as paired differences."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

Runs = dict[str, list[dict[str, Any]]]
Rows = list[list[Any]]

_SHARES = ("sa", "ta", "tca", "overlap", "affine")
_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "±": r"$\pm$", "<": "$<$", ">": "$>$", "|": "$|$", **{c: f"\\{c}" for c in "&%$#_{}"},
}  # fmt: skip


def measures(run: dict[str, Any]) -> dict[str, float]:
    found = {key: run[key] for key in _SHARES if run.get(key) is not None}
    for key in (key for key in run if key.startswith("attack")):
        found |= run[key]
    for row in (value for key, value in run.items() if key.startswith("objects_")):
        k = row["objects"]
        found |= {f"top_{k}": row["top_k"], f"exact_set_{k}": row["exact_set"]}
    return found | run.get("maps", {}).get("class_maps", {})


def _by_seed(repeats: list[dict[str, Any]]) -> dict[str, np.ndarray]:
    measured = [measures(run) for run in repeats]
    return {key: np.array([each[key] for each in measured]) for key in measured[0]}


def means(runs: Runs) -> dict[str, dict[str, dict[str, Any]]]:
    """Each measure's mean over the seeds, and its standard deviation if there are several."""
    return {
        name: {
            key: {"mean": float(x.mean()), "std": float(x.std(ddof=1)) if len(x) > 1 else None}
            for key, x in _by_seed(repeats).items()
        }
        for name, repeats in runs.items()
    }


def differences(runs: Runs) -> list[dict[str, Any]]:
    """Each variant minus each earlier one, seed by seed, with Student's 95% interval."""
    from scipy import stats

    values, rows = {name: _by_seed(repeats) for name, repeats in runs.items()}, []
    for baseline, variant in itertools.combinations(runs, 2):
        for key in (key for key in values[variant] if key in values[baseline]):
            gaps = values[variant][key] - values[baseline][key]
            mean, low, high = float(gaps.mean()), None, None
            if len(gaps) > 1:
                reach = float(stats.t.ppf(0.975, len(gaps) - 1) * stats.sem(gaps))
                low, high = mean - reach, mean + reach
            names = {"variant": variant, "baseline": baseline, "measure": key}
            rows.append(names | {"difference": mean, "low": low, "high": high})
    return rows


def seed_rows(runs: Runs) -> Rows:
    keys = list(dict.fromkeys(key for repeats in runs.values() for key in measures(repeats[0])))
    rows = [
        [name, run["seed"], run["parameters"], *map(measures(run).get, keys)]
        for name, repeats in runs.items()
        for run in repeats
    ]
    return [["variant", "seed", "parameters", *keys], *rows]


def cell_text(cell: dict[str, Any] | None) -> str:
    if cell is None:
        return "n/a"
    spread = "" if cell["std"] is None else f" ± {100 * cell['std']:.2f}"
    return f"{100 * cell['mean']:.2f}{spread}"


def _heading(key: str) -> str:
    return key.upper() if key in ("sa", "ta", "tca") else key.replace("_", " ")


def table_rows(results: dict[str, Any]) -> Rows:
    """The means as text in percent, with a header row."""
    keys = list(dict.fromkeys(key for row in results["table"].values() for key in row))
    rows = [
        [
            name,
            f"{results['runs'][name][0]['parameters']:,}",
            *(cell_text(row.get(k)) for k in keys),
        ]
        for name, row in results["table"].items()
    ]
    return [["Head", "Parameters", *map(_heading, keys)], *rows]


def difference_rows(results: dict[str, Any]) -> Rows:
    """The paired differences as text in points, with a header row."""
    rows = [["Variant", "Minus", "Measure", "Difference", "95% interval"]]
    for row in results["differences"]:
        mean, *ends = (f"{100 * (row[key] or 0):+.2f}" for key in ("difference", "low", "high"))
        interval = "needs 2 seeds" if row["low"] is None else " to ".join(ends)
        rows.append([row["variant"], row["baseline"], _heading(row["measure"]), mean, interval])
    return rows


def markdown(rows: Sequence[Sequence[str]]) -> str:
    header, *body = ([re.sub(r"([\\|*`<\[])", r"\\\1", cell) for cell in row] for row in rows)
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *body))


def latex(rows: Sequence[Sequence[str]]) -> str:
    header, *body = (" & ".join(c.translate(str.maketrans(_LATEX)) for c in row) for row in rows)
    lines = [r"\hline", rf"{header} \\", r"\hline", *(rf"{row} \\" for row in body), r"\hline"]
    columns = "l" + "r" * (len(rows[0]) - 1)
    return "\n".join([rf"\begin{{tabular}}{{{columns}}}", *lines, r"\end{tabular}", ""])
