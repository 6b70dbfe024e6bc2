"""Writing files so that a crash leaves the old version or the new one, never a part."""

import csv
import io
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

STAGING_PREFIX = ".partial-"


@contextmanager
def atomic_path(target: PathLike) -> Iterator[Path]:
    """Yields a path at which to make a file or a folder, and then moves that onto `target`."""
    # A link stays a link: what it leads to is replaced.
    name, target = Path(target).name, Path(os.path.realpath(target))
    target.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=STAGING_PREFIX, dir=target.parent))
    try:
        draft = staging / (name or target.name)
        yield draft
        if draft.is_file():
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        elif target.is_dir():
            # A rename cannot replace a folder that has files in it.
            target.rename(staging / f"old-{draft.name}")
        draft.replace(target)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def unused_path(wanted: Path) -> Path:
    """`wanted` if it is free, or else the first free one of name_2, name_3 and so on."""
    path, copy = wanted, 1
    while os.path.lexists(path):
        copy += 1
        path = wanted.with_stem(f"{wanted.stem}_{copy}")
    return path


def write_text(path: PathLike, text: str) -> None:
    with atomic_path(path) as draft:
        draft.write_bytes(text.encode("utf-8", "backslashreplace"))


def write_json(path: PathLike, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_text(path: PathLike) -> str:
    """A user's text file, in UTF-8, UTF-16 or Windows's Western encoding."""
    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(Path(path).read_bytes(), user_encodings=["utf-8", "cp1252"])
    # Old and fixed-width exports pad with NUL, and end with Ctrl-Z.
    return (decoded.unicode_markup or "").replace("\0", "").rstrip("\x1a")


def read_json(path: PathLike) -> Any:
    return json.loads(Path(path).read_bytes())


def csv_text(rows: Iterable[Sequence[Any]]) -> str:
    """CSV in which text that a spreadsheet would run as a formula gets a leading apostrophe."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    for row in rows:
        writer.writerow(f"'{cell}" if _is_formula(cell) else cell for cell in row)
    return buffer.getvalue()


def _is_formula(cell: Any) -> bool:
    return isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
