"""Tables and JSON on standard output."""

import json
import unicodedata
from collections.abc import Sequence
from typing import Any


def percent(value: float | None) -> str:
    return "n/a" if value is None else f"{100 * value:.2f}%"


def print_accuracies(metrics: dict[str, Any]) -> None:
    print("  ".join(f"{key.upper()} {percent(metrics.get(key))}" for key in ("sa", "ta", "tca")))


def print_detection_scores(metrics: dict[str, Any]) -> None:
    if "classes" not in metrics:
        print("There are no held-out photos with true boxes, so there are no scores.")
        return
    print(
        f"{metrics['photos']} photos ({metrics['split']}), threshold {metrics['threshold']:.2f}, "
        f"F1 {percent(metrics['f1'])}"
    )
    if "made_from" in metrics:
        print(
            f"These scenes were made from {metrics['made_from']} held-out cut-out(s), so real "
            "photos will score differently. To score on those, give --scenes."
        )
    elif metrics.get("model_labelled"):
        print("The boxes are model-labelled and the objects stand alone, so crowds will differ.")
    means = {"ap50": metrics["map50"], "ap": metrics["map"], "point_ap": metrics["point_map"]}
    shares = ("ap50", "ap", "point_ap", "precision", "recall")
    header = "Class", "Objects", "mAP50", "mAP50-95", "Point mAP", "Precision", "Recall"
    rows = [
        (name, row["objects"], *(percent(row[key]) for key in shares), f"{row['count_error']:.2f}")
        for name, row in (("(all)", metrics | means), *metrics["classes"].items())
    ]
    print_table([(*header, "Count error"), *rows])


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_table(rows: Sequence[Sequence[object]]) -> None:
    from rich.cells import cell_len

    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (c + " " * (width - cell_len(c)) for c, width in zip(row, widths, strict=True))
        print("  ".join(padded).rstrip())


def printable(text: str) -> str:
    """A file or class name must not move the cursor, or be impossible to print."""
    return "".join(repr(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)
