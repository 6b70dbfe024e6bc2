"""Tables and JSON on standard output."""

import json
import unicodedata
from collections.abc import Sequence
from typing import Any


def percent(value: float | None) -> str:
    return "n/a" if value is None else f"{100 * value:.2f}%"


def print_accuracies(metrics: dict[str, Any]) -> None:
    print("  ".join(f"{key.upper()} {percent(metrics.get(key))}" for key in ("sa", "ta", "tca")))


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[_printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (c + " " * (width - _width(c)) for c, width in zip(row, widths, strict=True))
        print("  ".join(padded).rstrip())


def _printable(text: str) -> str:
    """A file or class name must not move the cursor."""
    return "".join(repr(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in text)


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(unicodedata.combining(c) > 0 for c in text)
