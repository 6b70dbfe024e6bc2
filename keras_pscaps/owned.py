"""Telling what this package wrote from what its users did, since it replaces only its own."""

import re
from contextlib import suppress
from pathlib import Path

from keras_pscaps.errors import InputError
from keras_pscaps.files import STAGING_PREFIX, read_json

PICTURE_MARK = "Drawn by keras_pscaps"
# A run's folders, and the names of the files that it writes into each.
RUN_SUBFOLDERS = {
    "heatmaps": re.compile(r"epoch_\d{3,}\.png"),
    "made_photos": re.compile(r"(train|validation|test|scene)_\d+\.png"),
    "tensorboard": re.compile(r"events\.out\.tfevents\..*"),
}
# A detector's cut-outs, those that it doubts, and copies of their photos. Users edit the first two.
BANK_FOLDERS = ("cutouts", "doubtful", "kept_photos")


def holds_run(folder: Path) -> bool:
    with suppress(OSError, ValueError, TypeError):
        header = read_json(folder / "config.json")
        return "keras_pscaps" in header.get("versions", ()) if isinstance(header, dict) else False
    return False


def own_files(subfolder: Path) -> list[Path]:
    """What a run has written into one of its `RUN_SUBFOLDERS`."""
    pattern = RUN_SUBFOLDERS[subfolder.name]
    return [path for path in subfolder.glob("*") if pattern.fullmatch(path.name) and path.is_file()]


def is_run_output(folder: Path) -> bool:
    """Whether a folder among a user's images is a run's, and so no class and no data."""
    if folder.name in BANK_FOLDERS and holds_run(folder.parent):
        return (folder.parent / BANK_FOLDERS[0] / "bank.json").exists()
    if folder.name in RUN_SUBFOLDERS and holds_run(folder.parent):
        return len(own_files(folder)) == len(list(folder.glob("[!.]*")))
    return holds_run(folder) and all(
        is_run_output(path) or (path / "saved_model.pb").exists()
        for path in folder.glob("[!.]*")
        if path.is_dir()
    )


def leftovers(folder: Path) -> list[Path]:
    """The staging folders of writes that were killed."""
    staged = re.compile(re.escape(STAGING_PREFIX) + r"[a-z0-9_]{8}")
    places = (folder, *(folder / name for name in RUN_SUBFOLDERS))
    return [path for place in places for path in place.glob(".*") if staged.fullmatch(path.name)]


def check_picture_free(path: Path) -> None:
    if path.exists() and not (path.is_file() and PICTURE_MARK.encode() in path.read_bytes()):
        raise InputError(
            f"{path} exists and is not a plot from this package, so it is never replaced. Move "
            "it, or choose another name."
        )
