"""A CSV of file and label, as spreadsheets save it: any separator, encoding and column order."""

import csv
import io
import itertools
import os
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from keras_pscaps.data.image_data import ImageData
from keras_pscaps.data.readers.common import SPLIT_ALIASES, ReadOptions, class_name
from keras_pscaps.data.readers.image_files import IMAGE_SUFFIXES, read_labelled
from keras_pscaps.errors import InputError
from keras_pscaps.files import read_text

_LABEL_HEADINGS = ("label", "labels", "class", "classname", "category", "target", "species")
_SPLIT_HEADINGS = ("split", "set", "subset")
_MISSING_LABELS = ("", "#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!")
_USUAL_SUFFIXES = (*IMAGE_SUFFIXES, ".JPG", ".JPEG", ".PNG", ".TIF", ".BMP")
_ROWS_TO_SNIFF = 200


class _Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def read(path: Path, options: ReadOptions) -> ImageData:
    rows, file_column = _parse(path)
    first = next(i for i, row in enumerate(rows) if _names_image(row.cell(file_column), path))
    header = next((row for row in reversed(rows[:first]) if _filled(row) > 1), _Row(0, []))
    rows = [row for row in rows[first:] if _is_data(row, header, file_column, path)]
    label_column, split_column = _other_columns(header, rows, file_column, path)

    files: dict[str, list[tuple[str, str]]] = {}
    seen: dict[str, tuple[int, str, str]] = {}
    for row in rows:
        where = f"{path}, line {row.line}"
        file, label = _resolve(row.cell(file_column), path), _label(row.cell(label_column))
        if not row.cell(file_column) or label in _MISSING_LABELS:
            raise InputError(f"{where} lacks a file or a label. Fill it in, or delete the row.")
        if header.cells and any(row.cells[len(header.cells) :]):
            raise InputError(f"{where} has more cells than the header. Quote text with separators.")
        if not options.skip_corrupt and not os.path.isfile(file):
            raise InputError(
                f"{where}: there is no file {file}. Paths start from the CSV's folder. Correct "
                "the row, or leave such rows out with --skip-corrupt (`skip_corrupt=True`)."
            )
        split = "train" if split_column is None else _split(row.cell(split_column), where)
        earlier = seen.setdefault(file, (row.line, label, split))
        if earlier[1:] != (label, split):
            raise InputError(
                f"{where} repeats the file of line {earlier[0]} with another label or split. Each "
                "image shows one object; keep one of the rows."
            )
        if earlier[0] == row.line:
            files.setdefault(split, []).append((file, label))
    _check_spelling({label for _, label, _ in seen.values()}, path)
    return read_labelled(files, options)


def _parse(path: Path) -> tuple[list[_Row], int]:
    """Returns the rows and the file column, under the separator that names the most images."""
    text = read_text(path)
    best: tuple[int, list[_Row], int] = (0, [], 0)
    for separator in ",;\t| ":
        reader = csv.reader(
            io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True
        )
        try:
            rows = [_Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error:
            continue
        rows = [row for row in rows if _filled(row)]
        sample = [row for row in rows[:_ROWS_TO_SNIFF] if _filled(row) > 1]
        for column in range(max((len(row.cells) for row in sample), default=0)):
            cells = [row.cell(column) for row in sample]
            hits = sum(_names_image(c, path) + os.path.isfile(_resolve(c, path)) for c in cells)
            if hits > best[0]:
                best = hits, rows, column
    if not best[0]:
        raise InputError(
            f"{path} has no rows of an image file and a label. It should read like "
            "'file,label' and then 'photos/1.jpg,cat'. Paths start from the CSV's folder, and may "
            "leave out the extension."
        )
    return best[1:]


def _filled(row: _Row) -> int:
    return sum(map(bool, row.cells))


def _resolve(cell: str, table: Path) -> str:
    """The cell's path, allowing for Windows's slashes, macOS's accents and no extension."""
    slashed = cell.replace("\\", "/")
    spellings = (cell, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD")))
    paths = [os.path.normpath(os.path.join(table.parent, spelling)) for spelling in spellings]
    extended = (path + suffix for path in paths for suffix in _USUAL_SUFFIXES)
    return next(filter(os.path.isfile, itertools.chain(paths, extended)), paths[0])


def _names_image(cell: str, table: Path) -> bool:
    return cell.lower().endswith(IMAGE_SUFFIXES) or os.path.isfile(_resolve(cell, table))


def _is_data(row: _Row, header: _Row, file_column: int, table: Path) -> bool:
    """False for a comment, and for the header repeated where two tables were joined."""
    comment = row.cells[0].startswith("#") and not os.path.isfile(
        _resolve(row.cell(file_column), table)
    )
    return not comment and row.cells != header.cells


def _other_columns(
    header: _Row, rows: list[_Row], file_column: int, path: Path
) -> tuple[int, int | None]:
    headings = [re.sub(r"[\W_]", "", cell.lower()) for cell in header.cells]
    split_column = next((headings.index(h) for h in _SPLIT_HEADINGS if h in headings), None)
    for heading in _LABEL_HEADINGS:
        if headings.count(heading) == 1:
            return headings.index(heading), split_column
    used = {column for row in rows for column, cell in enumerate(row.cells) if cell}
    candidates = used - {file_column, split_column}
    if len(candidates) != 1:
        raise InputError(
            f"{path} does not show which column holds the labels. Give it a header row in which "
            f"that column is called 'label'. Received: {header.cells or rows[0].cells}"
        )
    return candidates.pop(), split_column


def _label(cell: str) -> str:
    # A spreadsheet or pandas may write the class 3 as 3.0.
    return re.sub(r"^(\d+)[.,]0{1,2}$", r"\1", class_name(cell))


def _split(cell: str, where: str) -> str:
    if cell.lower() not in SPLIT_ALIASES:
        raise InputError(f"{where}: the split must be train, val or test. Received: {cell!r}")
    return SPLIT_ALIASES[cell.lower()]


def _check_spelling(labels: set[str], path: Path) -> None:
    folded: dict[str, str] = {}
    for label in sorted(labels):
        # Single letters are left alone: 'a' and 'A' are two classes of handwriting.
        twin = folded.setdefault(" ".join(label.casefold().split()), label)
        if twin != label and len(label) > 1:
            raise InputError(
                f"{path} has the labels {twin!r} and {label!r}, which differ only in case or "
                "spacing. Spell them alike, or give them clearly different names."
            )
