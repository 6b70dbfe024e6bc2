"""Image folders: one folder a class, directly or under train, val and test."""

import warnings
from pathlib import Path

from keras_pscaps.data.image_data import ImageData
from keras_pscaps.data.readers.common import SPLIT_ALIASES, ReadOptions, class_name
from keras_pscaps.data.readers.image_files import list_images, read_labelled, visible_entries
from keras_pscaps.errors import InputError


def read(path: Path, options: ReadOptions) -> ImageData:
    roots = _split_folders(path) or {"train": path}
    files = {split: _labelled_files(root, split == "train") for split, root in roots.items()}
    return read_labelled(files, options)


def _subfolders(path: Path) -> list[Path]:
    return [Path(entry.path) for entry in visible_entries(path) if entry.is_dir()]


def _split_folders(path: Path) -> dict[str, Path]:
    folders = _subfolders(path)
    named = [folder for folder in folders if folder.name.lower() in SPLIT_ALIASES]
    # A folder called "train" that holds pictures of trains, and no folders, is a class.
    if not any(_subfolders(folder) for folder in named):
        return {}
    roots = {SPLIT_ALIASES[folder.name.lower()]: folder for folder in named}
    if len(roots) < len(named):
        raise InputError(
            f"{path} has two folders for one split, among {[folder.name for folder in named]}. "
            "Merge or rename them."
        )
    if not roots.keys() & {"train", "test"}:
        raise InputError(f"{path} has no train or test folder. Add one, or give {named[0]}.")
    if others := [folder.name for folder in folders if folder not in named]:
        warnings.warn(f"Ignored {others} in {path}: not train, val or test.", stacklevel=2)
    return roots


def _labelled_files(root: Path, every_class_needed: bool) -> list[tuple[str, str]]:
    rows: list[tuple[str, str]] = []
    for folder in _subfolders(root):
        name, paths = class_name(folder.name), list(list_images(folder))
        if not paths and every_class_needed:
            raise InputError(
                f"The class {name!r} is empty: {folder} holds no image. Add images, or remove the "
                "folder."
            )
        rows.extend((path, name) for path in paths)
    if not rows:
        raise InputError(
            f"{root} has no class folders with images in them. Put each class's images in a "
            "folder of its name, or give a CSV of file and label."
        )
    return rows
