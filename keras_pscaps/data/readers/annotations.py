"""What the readers of boxes give: the objects as their files state them, not yet checked."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeAlias

from keras_pscaps.data.account import Account
from keras_pscaps.data.readers.locating import Locator
from keras_pscaps.data.readers.tree import Tree

Box: TypeAlias = tuple[float, ...]
NO_BOX = (math.nan,) * 4


class Row(NamedTuple):
    """One object. `where` names its file and line. A box `in_shares` of the sides is no pixels."""

    where: str
    name: str
    box: Box
    difficult: bool = False
    crowd: bool = False
    in_shares: bool = False


class Entry(NamedTuple):
    """One photo's objects.

    Attributes:
        source: The file that has the rows. None means that a photo is empty for want of one.
        split: The split that a file states. With None, the folders decide.
        stated_size: The (height, width) that the boxes were drawn on, if the file says.
        upright: The boxes are known to be on the upright photo, even if the size is the stored one.
    """

    source: Path | None
    photo: Path
    rows: list[Row]
    split: str | None = None
    stated_size: tuple[float, float] = (math.nan, math.nan)
    upright: bool = False


@dataclass
class Reading:
    """What the readers work from, and what they add to. Rows may name further classes.

    `whole_folder` is false where the user chose one file, so that the others are not in question.
    """

    tree: Tree
    locator: Locator
    whole_folder: bool
    account: Account = field(default_factory=Account)
    class_names: list[str] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)


def number(value: object) -> float:
    """NaN for what is no number, so that the box is reported with the others that are wrong."""
    try:
        return float(str(value).replace(",", "."))
    except ValueError:
        return math.nan


def is_true(value: object) -> bool:
    return str(value).strip().lower() in ("1", "1.0", "true", "yes")


def around_points(values: list[float]) -> Box:
    """The box around x, y, x, y and so on."""
    if len(values) < 4 or len(values) % 2 or not math.isfinite(sum(values)):
        return NO_BOX
    return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])


def around_centre(x: float, y: float, width: float, height: float) -> Box:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def around_turned(box: Box, degrees: object, is_ellipse: bool = False) -> Box:
    """The upright box around a shape that was turned about its centre, as CVAT states one."""
    left, top, right, bottom = box
    width, height, angle = right - left, bottom - top, math.radians(number(degrees or 0))
    if not angle or min(width, height) <= 0:
        return box
    if not math.isfinite(angle):
        return NO_BOX
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    pairs = (width * cos, height * sin), (width * sin, height * cos)
    sides = (math.hypot(*pair) if is_ellipse else sum(pair) for pair in pairs)
    return around_centre((left + right) / 2, (top + bottom) / 2, *sides)
