"""The files under a data set's folder, the splits that their names state, and those left over."""

import mimetypes
import os
import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path

from keras_pscaps.data.account import Account
from keras_pscaps.data.clips.sources import is_video
from keras_pscaps.data.readers.common import SPLIT_ALIASES
from keras_pscaps.data.readers.image_files import (
    IMAGE_SUFFIXES,
    is_image,
    is_own_picture,
    list_files,
)
from keras_pscaps.owned import holds_run

# Folders with these names say what kind of file they hold, and not which photos.
CONTAINERS = frozenset({
    "images", "image", "imgs", "img", "jpegimages", "photos", "pictures", "data", "obj",
    "annotations", "annotation", "labels", "label", "xml", "xmls",
})  # fmt: skip
_FILLERS = CONTAINERS | {"set", "dataset", "split", "list", "instances", "coco", "boxes"}
_DATA_SUFFIXES = frozenset({
    ".json", ".jsonl", ".ndjson", ".xml", ".csv", ".tsv", ".yaml", ".yml", ".xlsx", ".names",
    ".zip", ".tar", ".rar", ".7z", ".pdf", *IMAGE_SUFFIXES,
})  # fmt: skip
_MASK_FOLDER = re.compile(r"(?i)segmentation(class|object)\w*|masks")
# What labelling tools save beside their annotations.
_SIDE_FILES = ("notes.json", "dataset_meta.json", "labelmap.txt")


class Tree:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.files = [Path(file) for file in list_files(root)]
        self._folder_splits: dict[Path, str | None] = {}

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [file for file in self.files if file.suffix.lower() in suffixes]

    @cached_property
    def photos(self) -> list[Path]:
        return [file for file in self.files if is_image(file) and not is_own_picture(file)]

    @cached_property
    def photo_keys(self) -> set[str]:
        return {photo_key(photo.name) for photo in self.photos}

    def split_of(self, folder: Path, classes: Collection[str] = ()) -> str | None:
        """The split that a folder or one above it names, as `train2017` and `images/val` do.

        A folder that has the name of one of the `classes` is that class's, and no split.
        """
        while folder != self.root and folder.is_relative_to(self.root):
            if folder not in self._folder_splits:
                self._folder_splits[folder] = split_of_entry(folder)
            if self._folder_splits[folder] and folded(folder.name) not in classes:
                return self._folder_splits[folder]
            folder = folder.parent
        return None

    def account_for_the_rest(self, account: Account, unused_photos: str) -> None:
        """Gives a reason for each file that the reader did not come to."""
        photos = set(self.photos)
        for file in (file for file in self.files if file not in account):
            folders = file.parts[len(self.root.parts) : -1]
            if file in photos and any(map(_MASK_FOLDER.fullmatch, folders)):
                account.ignore(file, "picture(s) in a folder of masks", surprising=False)
            elif file in photos:
                account.ignore(file, unused_photos)
            elif is_own_picture(file):
                account.ignore(file, "picture(s) that this package drew", surprising=False)
            elif self._may_be_data(file):
                account.ignore(
                    file,
                    "file(s) that may hold labels or photos, but are of a kind that is not read "
                    "here. The manual's pages on data and annotations list the kinds that are",
                )
            else:
                account.ignore(file, "file(s) that are no photo and no annotation", False)

    def _may_be_data(self, file: Path) -> bool:
        name = file.name.lower()
        if name in _SIDE_FILES or (name.endswith((".json", ".csv")) and holds_run(file.parent)):
            return False
        if name.endswith(".txt"):
            is_list = bool(split_named(file.stem)) or name.startswith("classes")
            return is_list or photo_key(file.stem) in self.photo_keys
        kind = mimetypes.guess_type(name)[0] or ""
        suffixes = {suffix.rstrip("~") for suffix in Path(name).suffixes}
        return is_video(file) or kind.startswith("image/") or bool(suffixes & _DATA_SUFFIXES)


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def photo_key(name: str) -> str:
    """What a photo's name shares with the name of its label file."""
    stem, suffix = os.path.splitext(name)
    return folded(stem if suffix.lower() in IMAGE_SUFFIXES else name)


def is_for_empty_photos(folder: Path) -> bool:
    return bool(re.fullmatch(r"(?i)_?(backgrounds?|negatives?|empty)", folder.name))


def split_named(name: str, siblings: Iterable[str] = ()) -> str | None:
    """`val2017` names a split. `test tube` names none, unless it has a sibling `train tube`."""
    split, rest = _split_and_rest(name)
    if not split or not rest:
        return split
    others = map(_split_and_rest, siblings)
    is_paired = any(
        other not in (None, split) and words in (rest, set()) for other, words in others
    )
    return split if is_paired else None


def split_of_entry(path: Path) -> str | None:
    """The split that a file or a folder names, among the others of its kind beside it."""
    if path.is_dir():
        return split_named(path.name, (p.name for p in _beside(path) if p.is_dir()))
    return split_named(path.stem, (p.stem for p in _beside(path) if p.suffix == path.suffix))


def _beside(path: Path) -> Iterable[Path]:
    yield from path.parent.iterdir()


def _split_and_rest(name: str) -> tuple[str | None, set[str]]:
    words = set(re.findall(r"[^\W\d_]+", name.lower())) - _FILLERS
    splits = {SPLIT_ALIASES[word] for word in words & SPLIT_ALIASES.keys()}
    return splits.pop() if len(splits) == 1 else None, words - SPLIT_ALIASES.keys()


def head(file: Path, size: int = 4096) -> bytes:
    """A file's first bytes, to tell its format by.

    Without NULs and byte order marks, a file in UTF-16 is recognised too. It can then be refused
    with a message, and is not passed over.
    """
    if not file.is_file():
        return b""
    with file.open("rb") as opened:
        content = opened.read(size)
    return content.replace(b"\0", b"").replace(b"\r", b"\n").lstrip(b"\xef\xbb\xbf\xff\xfe")
