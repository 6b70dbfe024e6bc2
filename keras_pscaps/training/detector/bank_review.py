"""Showing a user the cut-outs, and stopping before the long stage if a class has failed."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from keras_pscaps.cutouts.bank import NOT, Bank
from keras_pscaps.cutouts.filling import Single
from keras_pscaps.detection.detections import Detections
from keras_pscaps.errors import InputError, listing
from keras_pscaps.files import PathLike
from keras_pscaps.reporting.cut_outs import save_cut_out_sheet
from keras_pscaps.reporting.found_boxes import found_boxes_content, save_found_boxes
from keras_pscaps.training.run_folder import RunFolder


def show(
    bank: Bank,
    singles: Sequence[Single],
    names: list[str],
    folder: RunFolder,
    homes: Sequence[PathLike | None],
    say: Callable[[str], None],
) -> None:
    """Draws the sheets afresh. `found_boxes.json` names each photo from one of `homes`."""
    used, doubted = (list(bank.cut_outs([*names, NOT], doubt)) for doubt in (False, True))
    groups = [(name, False) for name in (*names, NOT)] + [(name, True) for name in names]
    rows = {
        (name, doubt): [one.pixels() for one in (doubted if doubt else used) if one.name == name]
        for name, doubt in groups
    }
    save_cut_out_sheet({key: row for key, row in rows.items() if row}, folder.cut_out_sheet)
    _save_boxes(bank, singles, names, folder, [home for home in homes if home])
    say(
        f"Found an object in {len(used)} of {len(used) + len(doubted)} photos, and will use those "
        f"cut-outs. Look at {folder.cut_out_sheet}. To reject one, stop, delete it from "
        f"{bank.folder}, and resume."
    )


def _save_boxes(
    bank: Bank,
    singles: Sequence[Single],
    names: list[str],
    folder: RunFolder,
    homes: Sequence[PathLike],
) -> None:
    trusted, found, doubts = bank.trusted(), [], []
    for single in singles:
        entry = bank.entries[key := single.key()]
        if entry.kind in ("single", "empty") and single.name in (*names, None):
            labels = np.array([names.index(str(name)) for name in entry.names], int)
            scores, placed = np.full(len(labels), entry.quality), np.reshape(entry.boxes, (-1, 4))
            size = entry.size[0], entry.size[1]
            found.append(Detections(labels, scores, placed, names, size, single.file))
            doubts.append(key not in trusted)
    if boxed := [row for row, finds in enumerate(found) if len(finds)]:
        save_found_boxes([found[i] for i in boxed], np.take(doubts, boxed), folder.found_sheet)
        if not folder.found_boxes_are_edited():
            folder.write_found_boxes(found_boxes_content(found, ["train"] * len(found), homes))


def check_classes(bank: Bank, names: list[str], lesson: int) -> None:
    """A class fails if it has no cut-out, or if most of its new photos are still in doubt."""
    used = Counter(one.name for one in bank.cut_outs(names))
    doubted = Counter(
        one.name
        for one in bank.cut_outs(names, is_doubtful=True)
        if one.entry and one.entry.lesson == lesson
    )
    failed = [
        f"{name}: found in {used[name]} of {used[name] + doubted[name]} photo(s)"
        for name in names
        if used[name] < max(1, doubted[name])
    ]
    if failed:
        raise InputError(
            f"The object of {len(failed)} class(es) could not be found, so nothing was trained."
            f"{listing(failed)}\nMove the right cut-outs from {bank.doubtful} to {bank.folder} and "
            "delete the wrong ones, or add your own as PNG files with transparency, and resume "
            "the run. Or photograph each thing again, alone and whole, on a plainer background."
        )
