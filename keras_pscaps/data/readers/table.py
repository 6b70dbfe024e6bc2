"""A CSV of file and label, as spreadsheets save it: any separator and column order."""

import csv
import io
import os
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from keras_pscaps.data.account import Account
from keras_pscaps.data.image_data import ImageData
from keras_pscaps.data.readers.common import SPLIT_ALIASES, ReadOptions, class_name
from keras_pscaps.data.readers.image_files import IMAGE_SUFFIXES, read_labelled, visible_entries
from keras_pscaps.errors import InputError
from keras_pscaps.files import read_text

_FILE_HEADING = re.compile(r"(file|image|img|photo|picture)?(file)?(name|path)?|fname")
_LABEL_HEADINGS = ("label", "labels", "class", "classname", "category", "target", "species")
_SPLIT_HEADINGS = ("split", "set", "subset")
_INDEX_HEADINGS = ("", "unnamed0", "index")
_BOX_HEADINGS = {"xmin", "ymin", "x1", "y1", "bbox"}
_MISSING_LABELS = ("", "#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!")
_USUAL_SUFFIXES = (*IMAGE_SUFFIXES, ".JPG", ".JPEG", ".PNG", ".TIF", ".BMP")
_ROWS_TO_SNIFF = 50


class _Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def headings(self) -> list[str]:
        return [re.sub(r"[\W_]", "", cell.lower()) for cell in self.cells]


def read(path: Path, options: ReadOptions) -> ImageData:
    account = Account()
    header, rows = _header_and_rows(_parse(path), path, account)
    file_column = _file_column(header, rows, path)
    label_column, split_column = _other_columns(header, rows, file_column, path)
    if _BOX_HEADINGS & set(header.headings):
        account.ignore(f"{path}, line {header.line}", "header(s) of boxes, which no CSV can give")

    files: dict[str, list[tuple[str, str]]] = {}
    seen: dict[str, tuple[int, str, str]] = {}
    for row in rows:
        where = f"{path}, line {row.line}"
        file, label = _file(row.cell(file_column), path, where), _label(row.cell(label_column))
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
        else:
            account.ignore(where, "row(s) that repeat an earlier row")
    _check_spelling({label for _, label, _ in seen.values()}, path)
    data = read_labelled(files, options, account)
    account.annotations.add(path)
    account.rows = len(account.photos)
    _account_for_unlisted(account)
    account.warn()
    return data


def _parse(path: Path) -> list[_Row]:
    """The rows, under the separator with which the most of them name an image."""
    text = read_text(path)
    best: tuple[int, list[_Row]] = (0, [])
    for separator in ",;\t| ":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            rows = [_Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error:
            continue
        rows = [row for row in rows if row.filled]
        sample = [row for row in rows[:_ROWS_TO_SNIFF] if row.filled > 1]
        hits = sum(max(_likelihood(cell, path) for cell in row.cells) for row in sample)
        best = (hits, rows) if hits > best[0] else best
    if not best[0]:
        raise InputError(
            f"{path} has no rows of an image file and a label. It should read like "
            "'file,label' and then 'photos/1.jpg,cat'. Paths start from the CSV's folder, and may "
            "leave out the extension."
        )
    return best[1]


def _header_and_rows(rows: list[_Row], path: Path, account: Account) -> tuple[_Row, list[_Row]]:
    """The header is the last row with a known heading before the first that names an image."""

    def names_an_image(row: _Row) -> bool:
        return any(_likelihood(cell, path) for cell in row.cells)

    def has_headings(row: _Row) -> bool:
        return any(h in _LABEL_HEADINGS or (h and _FILE_HEADING.fullmatch(h)) for h in row.headings)

    first = next(i for i, row in enumerate(rows) if row.filled > 1 and names_an_image(row))
    above = [row for row in rows[:first] if row.filled > 1 and not row.cells[0].startswith("# ")]
    above = above or [row for row in rows[:first] if row.filled > 1 and has_headings(row)]
    # pandas heads columns that have no names with their numbers.
    if not above and rows[first].cells[0] == "" and rows[first].cells[1:3] == ["0", "1"]:
        above = [rows[first]]
    header = (list(filter(has_headings, above)) or above or [_Row(0, [])])[-1]
    data = []
    for row in rows:
        where = f"{path}, line {row.line}"
        is_comment = row.cells[0].startswith("#") and not _candidates(row.cells[0], path)
        is_note = is_comment or (row.line < rows[first].line and row.filled == 1)
        if row is header and not has_headings(row):
            is_doubtful = bool(re.search(r"[\d/\\]", "".join(row.cells)))
            account.ignore(where, "row(s) taken for the header, as they name no image", is_doubtful)
        elif is_note or row.line < header.line:
            is_doubtful = not is_comment and names_an_image(row)
            account.ignore(where, "title(s) or comment(s)", surprising=is_doubtful)
        elif row.cells != header.cells:
            data.append(row)
    return header, data


def _file_column(header: _Row, rows: list[_Row], path: Path) -> int:
    """A heading that says "file" comes first. Then names with their extensions beat bare ones."""
    sample, headings = rows[:_ROWS_TO_SNIFF], dict(enumerate(header.headings))
    ranks = {}
    for column in range(max((len(row.cells) for row in sample), default=0)):
        heading = headings.get(column)
        if hits := sum(_likelihood(row.cell(column), path) for row in sample):
            is_other = heading in (*_LABEL_HEADINGS, *_SPLIT_HEADINGS, *_INDEX_HEADINGS)
            is_headed = heading not in (None, "", "name") and _FILE_HEADING.fullmatch(str(heading))
            ranks[column] = bool(is_headed), not is_other, hits
    if not ranks:
        raise InputError(f"{path} has only comments. Add rows such as 'photos/1.jpg,cat'.")
    first, *others = (column for column, rank in ranks.items() if rank == max(ranks.values()))
    for other in others:
        if any(
            _candidates(r.cell(first), path) != _candidates(r.cell(other), path) for r in sample
        ):
            raise InputError(
                f"In {path}, either column {first + 1} or column {other + 1} could hold the image "
                "files. Give it a header row in which only the right one is called 'file'."
            )
    return first


def _candidates(cell: str, table: Path) -> list[str]:
    """The files that a cell may mean, allowing for Windows's slashes, accents and no extension."""
    slashed = cell.replace("\\", "/")
    spellings = (cell, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD")))
    for spelling in dict.fromkeys(spellings):
        path = os.path.normpath(os.path.join(table.parent, spelling))
        if os.path.isfile(path):
            return [path]
        # A file system that ignores case finds one file under two spellings.
        found = {s.lower(): path + s for s in _USUAL_SUFFIXES[::-1] if os.path.isfile(path + s)}
        if found:
            return sorted(found.values())
    return []


def _likelihood(cell: str, table: Path) -> int:
    return cell.lower().endswith(IMAGE_SUFFIXES) + 2 * bool(_candidates(cell, table))


def _file(cell: str, table: Path, where: str) -> str:
    first, *others = _candidates(cell, table) or [os.path.normpath(table.parent / cell)]
    if others:
        raise InputError(f"{where}: {cell!r} could be {first} or {others[0]}. Add its extension.")
    return first


def _other_columns(
    header: _Row, rows: list[_Row], file_column: int, path: Path
) -> tuple[int, int | None]:
    headings = header.headings
    split_column = next((headings.index(h) for h in _SPLIT_HEADINGS if h in headings), None)
    used = {column for row in rows for column, cell in enumerate(row.cells) if cell}
    candidates = used - {file_column, split_column}
    indices = {column for column, heading in enumerate(headings) if heading in _INDEX_HEADINGS}
    headed = (
        {column for column, heading in enumerate(headings) if heading in known} - {file_column}
        for known in (("label",), ("labels", "class"), _LABEL_HEADINGS)
    )
    candidates = next(filter(None, headed), candidates - indices or candidates)
    if len(candidates) != 1:
        raise InputError(
            f"{path} does not show which column holds the labels. Give it a header row in which "
            f"only that column is called 'label'. Received: {header.cells or rows[0].cells}"
        )
    return candidates.pop(), split_column


def _account_for_unlisted(account: Account) -> None:
    """A table often lists only some of a folder's images, so the others are no surprise."""
    for folder in sorted({photo.parent for photo in account.photos}):
        for file in (Path(entry.path) for entry in visible_entries(folder)):
            if file.suffix.lower() in IMAGE_SUFFIXES and file not in account:
                account.ignore(file, "photo(s) that no row names", surprising=False)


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
