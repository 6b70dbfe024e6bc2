"""`Account`: what became of each file and row of a data set. Every reader keeps one."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from keras_pscaps.errors import listing

# How the warnings start that repeat a part of an account.
WARNING_PATTERN = r"(Ignored|Used|Skipped) [\d,]+ "
_MOST_NAMED_ONE_BY_ONE = 20


class Remark(NamedTuple):
    """`text` follows a verb and a count, as in "Ignored 3 row(s) that repeat another"."""

    verb: str
    text: str
    surprising: bool


class Account:
    """A file is given as a `Path`, and a row as the text that says where it is.

    Attributes:
        photos: The photos that are used.
        annotations: The other files that are used.
        rows: How many objects, or rows of a table, are used.
        skipped: A message for each file or row that cannot be right.
        remarks: The files and rows that were ignored, or were used after a change, by the reason.
    """

    def __init__(self) -> None:
        self.photos: set[Path] = set()
        self.annotations: set[Path] = set()
        self.rows = 0
        self.skipped: list[str] = []
        self.remarks: dict[Remark, list[Path | str]] = defaultdict(list)
        self._explained: set[Path | str] = set()

    def __contains__(self, file: Path) -> bool:
        return file in self.photos or file in self.annotations or file in self._explained

    def __str__(self) -> str:
        counts = {"photo(s)": len(self.photos), "annotation file(s)": len(self.annotations)}
        counts["row(s)"] = self.rows
        used = ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
        ignored = sum(len(items) for r, items in self.remarks.items() if r.verb == "Ignored")
        return f"Used {used}. Ignored {ignored:,} and skipped {len(self.skipped):,}."

    def ignore(self, item: Path | str, reason: str, surprising: bool = True) -> None:
        """A reason is `surprising` if a user would expect the item to have been used."""
        self.annotations.discard(item)
        self._explained.add(item)
        self.remarks[Remark("Ignored", reason, surprising)].append(item)

    def note(self, item: Path | str, remark: str, surprising: bool = True) -> None:
        """For an item that is used, but not as it stands, or that may be a mistake."""
        self._explained.add(item)
        self.remarks[Remark("Used", remark, surprising)].append(item)

    def skip(self, message: str, file: Path | None = None) -> None:
        """`file` is one that is left out whole because of this."""
        self.skipped.append(message)
        if file:
            self.annotations.discard(file)
            self._explained.add(file)

    def warn(self) -> None:
        for remark, items in self.remarks.items():
            if remark.surprising:
                warnings.warn(_heading(remark, items) + listing(_brief(items)), stacklevel=2)

    def lines(self, everything: bool = False) -> list[str]:
        """The totals and then each reason, with all its items or else a few."""
        lines = [str(self)]
        groups: list[tuple[str, Sequence[Path | str]]] = [
            (f"Skipped {len(self.skipped):,} file(s) or row(s) that cannot be right:", self.skipped)
        ]
        groups += [(_heading(remark, items), items) for remark, items in self.remarks.items()]
        for heading, items in filter(lambda group: group[1], groups):
            named = list(map(str, items)) if everything else _brief(items)
            shown = named if everything else named[:_MOST_NAMED_ONE_BY_ONE]
            shown += [f"and {len(named) - len(shown):,} more"] * (len(named) > len(shown))
            lines += ["", heading, *(f"  {item}" for item in shown)]
        return lines


def _heading(remark: Remark, items: Sequence[Path | str]) -> str:
    return f"{remark.verb} {len(items):,} {remark.text}:"


def _brief(items: Sequence[Path | str]) -> list[str]:
    """Many files are named by their folders, so that one large folder does not hide the others."""
    if len(items) <= _MOST_NAMED_ONE_BY_ONE:
        return list(map(str, items))
    counts = Counter(item.parent for item in items if isinstance(item, Path))
    first: dict[Path | str, Path | str] = {}
    for item in items:
        first.setdefault(item.parent if isinstance(item, Path) else item, item)
    return [
        f"{item} and {counts[key] - 1:,} more in that folder"
        if isinstance(key, Path) and counts[key] > 1
        else str(item)
        for key, item in first.items()
    ]
