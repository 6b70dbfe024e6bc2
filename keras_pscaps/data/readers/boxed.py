"""Photos with boxes: telling their formats from what a folder holds, and reading them all."""

import os
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from keras_pscaps.data.box_data import BoxData
from keras_pscaps.data.readers import coco, cvat, voc, yolo
from keras_pscaps.data.readers.annotations import Reading
from keras_pscaps.data.readers.box_checks import checked, report_skipped
from keras_pscaps.data.readers.image_files import is_saved_annotations
from keras_pscaps.data.readers.locating import Locator
from keras_pscaps.data.readers.tree import CONTAINERS, Tree, split_named
from keras_pscaps.data.store import cache_folder
from keras_pscaps.errors import InputError
from keras_pscaps.files import read_json
from keras_pscaps.owned import holds_run

_READERS = (coco, cvat, voc, yolo)
_READER_OF_A_FILE = {".json": coco, ".xml": cvat, ".yaml": yolo, ".yml": yolo, ".data": yolo}


def read(path: Path, skip_any: bool, unless_class_folders: bool) -> BoxData | None:
    """None where there are no annotations, or where class folders have the first claim."""
    path = Path(os.path.abspath(path))
    if path.is_file() and path.suffix.lower() not in _READER_OF_A_FILE:
        return None
    folder = path.parent if path.is_file() else path
    tree = Tree(folder)
    if folder.name.lower() == "annotations" and not tree.photos:
        tree = Tree(folder.parent)
    if path.is_file():
        found = {_READER_OF_A_FILE[path.suffix.lower()]: [path]}
    elif unless_class_folders and _has_class_folders(tree):
        return None
    else:
        found = _find(tree, path)
    files = [file for own in found.values() for file in own]
    if not files or _are_results_among_classes(files, tree):
        return None
    reading = Reading(tree, Locator(tree, files, _homes(folder)), whole_folder=path == tree.root)
    for reader, own in found.items():
        reader.read(own, reading)
    data = checked(reading)
    if reading.whole_folder:
        tree.account_for_the_rest(
            reading.account,
            "photo(s) that have no annotation or are in no split's list. A photo with no object "
            "needs an annotation that has none",
        )
    account = reading.account
    report_skipped(account, path, skip_any)
    if not data.splits or not data.class_names:
        raise InputError(
            f"{path} has no photo with a box. Check the path, or add the photos."
            + "\n".join(account.lines()[1:])
        )
    account.warn()
    return data


def has_annotations(folder: Path) -> bool:
    tree = Tree(Path(os.path.abspath(folder)))
    return bool(_find(tree, tree.root))


def _find(tree: Tree, folder: Path) -> dict[ModuleType, list[Path]]:
    found = {r: [f for f in r.find(tree) if f.is_relative_to(folder)] for r in _READERS}
    if not any(found.values()) and folder == tree.root:
        found = {yolo: yolo.find_parts(tree)}
    return {reader: files for reader, files in found.items() if files}


def _class_of(file: Path, tree: Tree) -> str | None:
    folders = file.parts[len(tree.root.parts) : -1]
    return next((name for name in folders if not split_named(name)), None)


def _has_class_folders(tree: Tree) -> bool:
    """Whether two or more folders, directly or under the splits, all hold photos."""
    with_photos = {_class_of(photo, tree) for photo in tree.photos} - {None}
    every = {_class_of(file, tree) for file in tree.files} - {None}
    is_named = not any(str(name).lower() in CONTAINERS for name in with_photos)
    return (
        len(with_photos) > 1 and with_photos == every and (is_named or not _find(tree, tree.root))
    )


def _are_results_among_classes(files: list[Path], tree: Tree) -> bool:
    """Whether the only annotations are some that `detect` saved beside class folders."""
    folders = {_class_of(file, tree) for file in files}
    if not all(name and is_saved_annotations(tree.root / name) for name in folders):
        return False
    return len({_class_of(photo, tree) for photo in tree.photos} - folders - {None}) > 1


def _homes(folder: Path) -> list[Path]:
    """Where the photos of a run's `found_boxes.json` are, wherever the run has been moved."""
    if not holds_run(folder):
        return []
    places = []
    with suppress(KeyError, TypeError):
        config = read_json(folder / "config.json")["config"]
        given = filter(None, (config["data"], config.get("backgrounds")))
        places = [_still_or_moved(Path(place), folder) for place in given]
    # Earlier releases wrote paths that start above the data's folder.
    return [*places, cache_folder(), *(parent for place in places for parent in place.parents)]


def _still_or_moved(place: Path, run: Path) -> Path:
    """The data may have moved together with the run."""
    ends = [Path(*place.parts[start:]) for start in range(1, len(place.parts))]
    moved = (folder / end for end in ends for folder in (run, *run.parents[:3]))
    return place if place.exists() else next(filter(os.path.exists, moved), place)
