"""Image folders: one folder a class, directly or under train, val and test."""

from pathlib import Path

from keras_pscaps.data.account import Account
from keras_pscaps.data.clips.sources import is_video
from keras_pscaps.data.decode import UnreadableImageError
from keras_pscaps.data.image_data import ImageData
from keras_pscaps.data.readers.clip_frames import saved_frames
from keras_pscaps.data.readers.common import ReadOptions, class_name
from keras_pscaps.data.readers.image_files import (
    is_saved_annotations,
    list_files,
    list_images,
    read_labelled,
    visible_entries,
)
from keras_pscaps.data.readers.tree import Tree, split_named
from keras_pscaps.errors import InputError


def read(path: Path, options: ReadOptions) -> ImageData:
    account, roots = Account(), _split_folders(path) or {"train": path}
    files = {split: _labelled_files(root, split, account) for split, root in roots.items()}
    data = read_labelled(files, options, account)
    where = "a class" if path in roots.values() else "a class under train, val or test"
    Tree(path).account_for_the_rest(account, f"photo(s) that are not in the folder of {where}")
    account.warn()
    return data


def _subfolders(path: Path) -> list[Path]:
    return [Path(entry.path) for entry in visible_entries(path) if entry.is_dir()]


def _split_folders(path: Path) -> dict[str, Path]:
    folders = _subfolders(path)
    names = [folder.name for folder in folders]
    named = {folder: split for folder in folders if (split := split_named(folder.name, names))}
    # A folder called "train" that holds pictures of trains, and no folders, is a class.
    if not any(map(_subfolders, named)):
        if len(named) == len(folders) > 1:
            raise InputError(
                f"{path} has the splits {names}, but no class folders in them. Put each class's "
                "images in a folder of its name, or give a CSV of file and label as --data."
            )
        return {}
    roots = {split: folder for folder, split in named.items()}
    if "train" not in roots and any(any(list_images(f)) for f in folders if f not in named):
        return {}
    if len(roots) < len(named):
        raise InputError(
            f"{path} has two folders for one split, among {[folder.name for folder in named]}. "
            "Merge or rename them."
        )
    if not roots.keys() & {"train", "test"}:
        raise InputError(f"{path} has no train or test folder. Add one, or give {min(named)}.")
    return roots


def _labelled_files(root: Path, split: str, account: Account) -> list[tuple[str, str]]:
    rows: list[tuple[str, str]] = []
    for folder in _subfolders(root):
        if is_saved_annotations(folder):
            for file in list_files(folder):
                account.ignore(Path(file), "file(s) that `detect` saved, whose folder is no class")
            continue
        name, paths = class_name(folder.name), list(list_images(folder))
        clips = [Path(file) for file in list_files(folder) if is_video(file)]
        if not paths and not clips and split == "train":
            raise InputError(
                f"The class {name!r} is empty: {folder} holds no image or clip. Add some, or "
                "remove the folder."
            )
        if name.lower() in ("images", "jpegimages"):
            account.note(
                folder, "folder(s) of images as a class, since no boxes were read for them"
            )
        stills = {Path(path).with_suffix("") for path in paths} if clips else set()
        paths += [frame for clip in clips for frame in _frames(clip, stills, account)]
        rows.extend((path, name) for path in paths)
    if not rows and not account.skipped:
        raise InputError(
            f"{root} has no class folders with images in them. Put each class's images in a "
            "folder of its name, or give a CSV of file and label."
        )
    return rows


def _frames(clip: Path, stills: set[Path], account: Account) -> list[str]:
    if clip.with_suffix("") in stills and clip.suffix.lower() == ".mov":
        account.ignore(clip, "clip(s) that are the moving part of a Live Photo", surprising=False)
        return []
    try:
        frames = saved_frames(clip)
    except UnreadableImageError as error:
        account.skip(str(error), clip)
        return []
    account.note(clip, "clip(s), for their sharpest and most different frames", surprising=False)
    return frames
