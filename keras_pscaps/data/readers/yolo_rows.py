"""The rows of YOLO's label files. After the class comes a box, perhaps with more, or a polygon."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keras_pscaps.data.account import Account
from keras_pscaps.data.readers.annotations import Row, around_centre, around_points, number
from keras_pscaps.data.readers.yolo_classes import Names
from keras_pscaps.errors import InputError
from keras_pscaps.files import read_text

# How far a key point may lie outside its box, or a box outside its photo, in shares of the photo.
_SLACK = 0.01


class _Line(NamedTuple):
    file: Path
    where: str
    label: str
    values: list[float]


def read_rows(
    files: dict[Path, Names], settings: dict[str, Any], account: Account
) -> dict[Path, list[Row]]:
    """All of a set's files are read together, since one long row seldom shows what it is."""
    lines = [line for file in files for line in _lines(file)]
    _check_counted_from_zero(lines, files)
    is_box = _lengths_of_boxes(lines, settings)
    rows: dict[Path, list[Row]] = {file: [] for file in files}
    for file, where, label, values in lines:
        is_polygon = len(values) >= 6 and len(values) % 2 == 0 and math.isfinite(sum(values))
        if len(values) not in is_box and not is_polygon:
            account.skip(f"{where}: expected a class and four numbers, or a polygon.")
        elif number(label) not in files[file]:
            account.skip(f"{where}: unknown class {label}.")
        else:
            box = around_centre(*values[:4]) if len(values) in is_box else around_points(values)
            rows[file].append(Row(where, files[file][number(label)], box, in_shares=True))
    account.annotations.update(files)
    return rows


def _lines(file: Path) -> list[_Line]:
    lines = []
    for line, text in enumerate(read_text(file).splitlines(), 1):
        if words := [word.rstrip(",;") for word in text.partition("#")[0].split()]:
            lines.append(_Line(file, f"{file}, line {line}", words[0], [*map(number, words[1:])]))
    return lines


def _check_counted_from_zero(lines: list[_Line], files: dict[Path, Names]) -> None:
    past = [line for line in lines if number(line.label) == max(files[line.file]) + 1]
    if past and all(0 in files[line.file] and number(line.label) != 0 for line in lines):
        raise InputError(
            f"{past[0].where} has the class {past[0].label}, one past the last, and no row has "
            "the class 0. Either the labels count from 1, or a name is missing at the end. Add a "
            "name at the start of the list of classes for the first, or at its end for the second."
        )


def _lengths_of_boxes(lines: list[_Line], settings: dict[str, Any]) -> set[int]:
    """The numbers of values with which a row starts with a box. A fifth value is a score."""
    long = defaultdict(list)
    for line in lines:
        if len(line.values) > 5:
            long[len(line.values)].append(line)
    if "kpt_shape" in settings:
        return {4, 5, *long}
    if settings.get("task") in ("segment", "obb"):
        return {4, 5}
    lengths = {4, 5}
    for length, own in long.items():
        values = np.array([line.values for line in own])
        counts = _counts(values)
        if counts is not None and (length % 2 or (counts > 1).any()):
            lengths.add(length)
        elif len(long) == 1 and (counts is not None or _may_be_key_points(values)):
            raise InputError(
                f"{own[0].where}, and the rows like it, could be polygons, or boxes with key "
                "points or a track's number after them. Say which in a data.yaml: `task: segment` "
                "for polygons, or `kpt_shape` for boxes."
            )
    return lengths


def _counts(values: np.ndarray) -> np.ndarray | None:
    """A track's number or the key points' visibilities, if those columns are whole numbers."""
    length = values.shape[1]
    if length == 6:
        return values[:, 5] if (values[:, 5] % 1 == 0).all() and values[:, 5].all() else None
    flags = values[:, 6::3]
    return flags if length % 3 == 1 and np.isin(flags, (0, 1, 2)).all() else None


def _may_be_key_points(values: np.ndarray) -> bool:
    """Whether each row starts with a box that holds its other points, and is an odd polygon."""
    if values.shape[1] % 2:
        return False
    points = values.reshape(len(values), -1, 2)
    centres, sides, rest = points[:, 0], points[:, 1], points[:, 2:]
    if points.shape[1] == 4 and np.allclose(centres + rest[:, 0], sides + rest[:, 1], atol=_SLACK):
        return False  # turned boxes, by their four corners
    reach = sides / 2 + _SLACK
    fits = (np.abs(centres - 0.5) + sides / 2 <= 0.5 + _SLACK).all()
    # A key point that cannot be seen is written as 0 0.
    holds = ((np.abs(rest - centres[:, None]) <= reach[:, None]).all(-1) | ~rest.any(-1)).mean()
    is_far_corner = (np.abs(sides - centres) > reach).any(-1).mean()
    return bool(fits and holds > 0.9 and is_far_corner > 0.5)
