"""The detectors' measurements, each a row of one of the tables in `docs/results/detection.json`."""

from pathlib import Path
from typing import Any

from keras_pscaps.files import read_json, write_json
from keras_pscaps.training.run_folder import RunFolder
from reporting import RESULTS, Table, percent

_KEPT = RESULTS / "detection.json"
_SHARES = {"map50": "Box mAP", "map": "Strict box mAP", "point_map": "Point mAP", "f1": "F1"}
_AMOUNTS = {"count_error": "Counting error", "minutes": "Minutes", "gib": "GiB"}


def keep(table: str, row: str, run: Path, scores: Path | None, cost: list[float] | None) -> None:
    """`scores` is the JSON that `evaluate` printed, for a run that had no true boxes of its own."""
    folder = RunFolder(run)
    figures = read_json(scores) if scores else folder.read_metrics()
    names = (*_SHARES, "precision", "recall", "count_error", "threshold", "photos", "objects")
    kept: dict[str, Any] = read_json(_KEPT) if _KEPT.exists() else {}
    record = {name: figures[name] for name in names}
    kept.setdefault(table, {})[row] = record | dict(
        zip(("minutes", "gib"), cost or (), strict=False)
    )
    write_json(_KEPT, kept)


def tables() -> dict[str, Table]:
    return {f"detection {name}": _table(rows) for name, rows in read_json(_KEPT).items()}


def _table(rows: dict[str, dict[str, float]]) -> Table:
    amounts = {k: title for k, title in _AMOUNTS.items() if all(k in r for r in rows.values())}
    table: Table = [["", *_SHARES.values(), *amounts.values()]]
    for name, record in rows.items():
        shares = [percent(record[key]) for key in _SHARES]
        table.append([name, *shares, *(f"{record[key]:.1f}" for key in amounts)])
    return table
