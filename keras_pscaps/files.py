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

from keras_pscaps.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]

STAGING_PREFIX = ".partial-"
_LONGEST_STEM = 200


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


def plain_stem(stem: str) -> str:
    """A stem that every system and tool takes, with room for an ending."""
    printable = "".join(c if c.isprintable() and c not in '<>:"/\\|?*#' else "_" for c in stem)
    return printable.encode()[:_LONGEST_STEM].decode(errors="ignore").strip(". ") or "image"


def write_text(path: PathLike, text: str) -> None:
    with atomic_path(path) as draft:
        draft.write_bytes(text.encode("utf-8", "backslashreplace"))


def write_json(path: PathLike, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_text(path: PathLike) -> str:
    """A user's text file, which must be in UTF-8."""
    try:
        text = Path(path).read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise not_utf8(path) from error
    if "\0" in text[:2] and text.strip("\0"):
        raise not_utf8(path)
    # Old and fixed-width exports pad with NUL, and end with Ctrl-Z.
    return text.replace("\0", "").rstrip("\x1a")


def not_utf8(path: PathLike, more: str = "") -> InputError:
    return InputError(
        f"{path} is not text in UTF-8. Save it again in that encoding: in a spreadsheet choose "
        f'"CSV UTF-8", and in a text editor choose "UTF-8" under Save As. {more}'.rstrip()
    )


def read_json(path: PathLike) -> Any:
    return json.loads(Path(path).read_bytes())


def csv_text(rows: Iterable[Sequence[Any]]) -> str:
    """CSV in which text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return "".join(map(_csv_line, rows))


def _csv_line(row: Sequence[Any]) -> str:
    buffer = io.StringIO()
    # The writer quotes only the line breaks that its own ending has, and the default has both.
    csv.writer(buffer).writerow(f"'{cell}" if _is_formula(cell) else cell for cell in row)
    return buffer.getvalue().removesuffix("\r\n") + "\n"


def _is_formula(cell: Any) -> bool:
    return isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
