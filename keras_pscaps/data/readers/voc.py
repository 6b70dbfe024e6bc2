"""Pascal VOC: an XML file for each photo, beside it or in a folder of its own."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element

from keras_pscaps.data.account import Account
from keras_pscaps.data.readers.annotations import (
    Entry,
    Reading,
    Row,
    around_turned,
    is_true,
    number,
)
from keras_pscaps.data.readers.locating import Stated, stated_path
from keras_pscaps.data.readers.tree import CONTAINERS, Tree, folded, photo_key, split_named
from keras_pscaps.data.readers.xml_files import parse, text_of, where, with_root
from keras_pscaps.errors import InputError
from keras_pscaps.files import read_text

_LIST_OF_ONE_CLASS = re.compile(r".+_(train|val|trainval|test|default)", re.IGNORECASE)


def find(tree: Tree) -> list[Path]:
    return with_root(tree, "annotation")


def read(files: list[Path], reading: Reading) -> None:
    splits = _listed_splits(files, reading)
    folders: dict[Path, dict[Path, Element]] = defaultdict(dict)
    for file in files:
        if not splits[file]:
            reading.account.ignore(file, "XML file(s) that are in no split's list")
        elif (root := parse(file, reading.account)) is not None:
            folders[file.parent][file] = root
    for folder, roots in folders.items():
        for file, photo in _photos(folder, roots, reading).items():
            root = roots[file]
            size = number(text_of(root, "size/height")), number(text_of(root, "size/width"))
            rows = [_row(file, item) for item in root.iter("object")]
            reading.entries += [Entry(file, photo, rows, split, size) for split in splits[file]]


def _photos(folder: Path, roots: dict[Path, Element], reading: Reading) -> dict[Path, Path]:
    """The `filename` inside goes stale when photos are renamed, so the file's own counts too."""
    locator, account = reading.locator, reading.account
    by_name, by_content = {}, {}
    for file, root in roots.items():
        inside, home = stated_path(text_of(root, "filename"))[-1], text_of(root, "folder")
        agrees = photo_key(inside) in (folded(file.stem), photo_key(file.stem))
        start = (home,) if _names_a_folder(home, folder, reading) else ()
        by_name[file] = (*start, inside if agrees else file.stem)
        by_content[file] = (*start, inside)
    split = reading.tree.split_of(folder)
    named = locator.locate(by_name.values(), folder, split)
    stated = locator.locate(by_content.values(), folder, split)
    taken, photos = set(named.values()), {}
    for file in roots:
        own, other = named.get(by_name[file]), stated.get(by_content[file])
        if own and other and own != other:
            if other not in taken:
                raise InputError(
                    f"{file} is named after {own}, but its `filename` is {other.name}, which is "
                    "here too. Correct the `filename`, or rename the XML file after its photo."
                )
            account.note(file, "XML file(s) for the photo of their own name, not their `filename`")
        if photo := own or (other if other not in taken else None):
            photos[file] = photo
        else:
            account.skip(f"{file}, line 1: {locator.missing(file.stem)}", file)
    return photos


def _names_a_folder(name: str, folder: Path, reading: Reading) -> bool:
    """labelImg can save the labels of several folders in one, and says in each which it is for."""
    is_telling = name.lower() not in CONTAINERS and not split_named(name)
    return is_telling and reading.locator.is_apart(folder) and reading.locator.has_folder(name)


def _row(file: Path, item: Element) -> Row:
    box = tuple(number(text_of(item, f"bndbox/{end}")) for end in ("xmin", "ymin", "xmax", "ymax"))
    box = around_turned(box, text_of(item, "attributes/attribute[name='rotation']/value"))
    return Row(where(file, item), text_of(item, "name"), box, is_true(text_of(item, "difficult")))


def _listed_splits(files: list[Path], reading: Reading) -> dict[Path, list[str | None]]:
    """Each file's splits: [None] where no list says, and none if the lists leave it out."""
    splits: dict[Path, list[str | None]] = {file: [None] for file in files}
    # Each year of VOCdevkit has lists of its own. The deepest come last, and so they count.
    for home, lists in sorted(_lists(reading).items(), key=lambda pair: len(pair[0].parts)):
        listed: dict[Path, list[str | None]] = {f: [] for f in files if f.is_relative_to(home)}
        ids = _Ids(listed, home)
        for list_file in lists if listed else ():
            for file in _files_listed_in(list_file, ids, reading.account):
                listed[file].append(split_named(list_file.stem))
        if any(_names_a_split(file) and file in reading.account for file in lists):
            splits |= {f: [*dict.fromkeys(filter(None, s))] or s[:1] for f, s in listed.items()}
    return splits


def _names_a_split(file: Path) -> bool:
    return bool(split_named(file.stem)) or file.stem.lower() == "trainval"


def _files_listed_in(list_file: Path, ids: "_Ids", account: Account) -> list[Path]:
    files, problems = [], []
    for line, text in enumerate(map(str.strip, read_text(list_file).splitlines()), 1):
        found = ids.meant_by(text) if text else []
        if len(found) > 1:
            raise InputError(
                f"{list_file}, line {line}: {text!r} could be {found[0]} or {found[1]}. Write its "
                "folder before it."
            )
        files += found
        if text and not found and not text.startswith("#"):
            problems.append(f"{list_file}, line {line}: there is no {text}.xml.")
    # Elsewhere, a test.txt that names no photo is something else.
    if files or "imagesets" in (part.lower() for part in list_file.parts[-3:-1]):
        account.annotations.add(list_file)
        account.skipped += problems
    return files


def _lists(reading: Reading) -> dict[Path, list[Path]]:
    """The lists of photos, by the folder that they are for."""
    lists = defaultdict(list)
    for file in reading.tree.with_suffix(".txt"):
        folders = [part.lower() for part in file.parts[-3:-1]]
        if "imagesets" not in folders:
            if _names_a_split(file) and photo_key(file.stem) not in reading.tree.photo_keys:
                lists[file.parent].append(file)
        elif folders[-1] in ("imagesets", "main") and not _LIST_OF_ONE_CLASS.fullmatch(file.stem):
            lists[file.parents[1 + (folders[-1] == "main")]].append(file)
        else:
            reading.account.ignore(file, "list(s) for one class, or for another task", False)
    return lists


def _id(text: str) -> Stated:
    *folders, name = map(folded, stated_path(text))
    return *(part for part in folders if part not in CONTAINERS), name.removesuffix(".xml")


class _Ids:
    """The XML files by their whole ids, such as `cam1/a`, and by the ends of those."""

    def __init__(self, files: Iterable[Path], home: Path) -> None:
        self._whole: dict[Stated, list[Path]] = defaultdict(list)
        self._ends: dict[Stated, list[Path]] = defaultdict(list)
        for file in files:
            parts = _id(file.relative_to(home).as_posix())
            self._whole[parts].append(file)
            for start in range(len(parts)):
                self._ends[*parts[start:-1], photo_key(parts[-1])].append(file)

    def meant_by(self, line: str) -> list[Path]:
        """A line may also be a photo's path, or have a flag or a second path after a space."""
        for *folders, name in map(_id, (line, line.split()[0])):
            key = (*folders, photo_key(name))
            tried = [self._whole.get((*folders, name)), self._whole.get(key), self._ends.get(key)]
            if key[-1] != name:
                tried += [self._whole.get(key[start:]) for start in range(1, len(key))]
            if found := next(filter(None, tried), None):
                return found
        return []
