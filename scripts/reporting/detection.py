"""The detectors' measurements, each a row of a table in `detection.json` or `places.json`."""

from pathlib import Path
from typing import Any

from keras_pscaps.files import read_json, write_json
from keras_pscaps.training.run_folder import RunFolder
from reporting import RESULTS, Table, percent

_KEPT = RESULTS / "detection.json"
_PLACES = RESULTS / "places.json"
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


def keep_places(table: str, folder: Path, suffix: str) -> None:
    """Keeps what `scripts/places.py` wrote to a folder. `suffix` ends each row's title."""
    kept: dict[str, Any] = read_json(_PLACES) if _PLACES.exists() else {}
    for record in sorted(folder.glob("*.json")):
        figures = read_json(record)
        del figures["minutes"]
        kept.setdefault(table, {})[record.stem + suffix] = figures
    write_json(_PLACES, kept)


def tables() -> dict[str, Table]:
    boxed = {f"detection {name}": _table(rows) for name, rows in read_json(_KEPT).items()}
    return boxed | {f"places {name}": _places(rows) for name, rows in read_json(_PLACES).items()}


def _places(rows: dict[str, dict[str, float]]) -> Table:
    first = next(iter(rows.values()))
    hidden = {k: f"Point mAP, {float(k.split('_')[-1]):.0%} hidden" for k in first if "hidden" in k}
    shares = {"map50": "Box mAP", "point_map": "Point mAP"}
    shares |= hidden or {"f1": "F1", "best_f1": "Best F1"}
    has_foreign = "foreign_photos" in first
    table: Table = [["", "Photos", *shares.values(), *["False alarms"] * has_foreign]]
    for name, row in rows.items():
        table.append([name, row["photos"], *(percent(row[key]) for key in shares)])
        if has_foreign:
            table[-1].append(f"{row['foreign_photos_with_a_find']} of {row['foreign_photos']}")
    return table


def _table(rows: dict[str, dict[str, float]]) -> Table:
    amounts = {k: title for k, title in _AMOUNTS.items() if all(k in r for r in rows.values())}
    table: Table = [["", *_SHARES.values(), *amounts.values()]]
    for name, record in rows.items():
        shares = [percent(record[key]) for key in _SHARES]
        table.append([name, *shares, *(f"{record[key]:.1f}" for key in amounts)])
    return table
