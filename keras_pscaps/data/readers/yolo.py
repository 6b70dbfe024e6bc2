"""YOLO, as Darknet and Ultralytics lay it out: a text file for each photo, found by its name."""

import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from keras_pscaps.data.readers.annotations import Entry, Reading
from keras_pscaps.data.readers.image_files import SAVED_MARK, visible_entries
from keras_pscaps.data.readers.locating import stated_path
from keras_pscaps.data.readers.tree import Tree, head, is_for_empty_photos, photo_key
from keras_pscaps.data.readers.yolo_classes import Numbering, is_name_list, is_yaml, settings_in
from keras_pscaps.data.readers.yolo_lists import Listed, lists_under, photos_at, stated_places
from keras_pscaps.data.readers.yolo_rows import read_rows
from keras_pscaps.errors import InputError

_ROW = re.compile(rb"^\s*\d[\d.]*([ \t,;]+[-+.,\deE]+){4}", re.MULTILINE)
_CLASSES_KEY = re.compile(rb"""^[\s{]*["']?(names|nc)["']?\s*:""", re.MULTILINE)


def find(tree: Tree) -> list[Path]:
    """The files that describe a set, if there are label files too."""
    files = _descriptions(tree)
    has_names = any(file.suffix != ".data" for file in files)
    return files if has_names and any(map(_has_rows, tree.with_suffix(".txt"))) else []


def find_parts(tree: Tree) -> list[Path]:
    """For a folder with no other annotations: a YAML file without labels, or labels without it."""
    texts = (text for text in tree.with_suffix(".txt") if photo_key(text.stem) in tree.photo_keys)
    return list(filter(is_yaml, _descriptions(tree))) or list(filter(_has_rows, texts))[:1]


def _descriptions(tree: Tree) -> list[Path]:
    return [
        file
        for file in tree.files
        if is_name_list(file)
        or (is_yaml(file) and _CLASSES_KEY.search(head(file, -1)))
        or (file.suffix == ".data" and re.search(rb"(?m)^\s*names\s*=", head(file)))
    ]


def _has_rows(file: Path) -> bool:
    return bool(_ROW.search(head(file))) and not is_name_list(file)


def read(files: list[Path], reading: Reading) -> None:
    account = reading.account
    described = _chosen(list(filter(is_yaml, files)), reading) or _chosen(
        [file for file in files if file.suffix == ".data"], reading
    )
    lists = [file for file in files if is_yaml(file) and file not in account]
    lists += _name_lists(described, reading)
    if not lists and not any(map(is_yaml, described)):
        raise InputError(
            f"{files[0]} is part of a YOLO set, but no file names its classes. Add a classes.txt "
            "with one name on each line, in the order of the classes' numbers."
        )
    numbering = Numbering(lists, account)
    if not described:
        _read_set(None, reading.tree.root, numbering, reading)
    for file in described:
        _read_set(
            file, file.parent if len(described) > 1 else reading.tree.root, numbering, reading
        )


def _read_set(file: Path | None, folder: Path, numbering: Numbering, reading: Reading) -> None:
    """`folder` has the photos, unless a `file` that describes the set says where they are."""
    account, settings = reading.account, settings_in(file) if file else {}
    listed = _listed_photos(file, settings, folder, reading)
    labels = _label_files(dict(listed), folder, reading)
    source = file if file and is_yaml(file) else None
    names = {label: numbering.names_for(label.parent, source) for label in labels.values()}
    reading.class_names += dict.fromkeys(name for own in names.values() for name in own.values())
    rows = read_rows(names, settings, account)
    with_labels = {split for photo, split in listed if split and photo in labels} | {
        photo.parent for photo in labels
    }
    for photo, split in listed:
        if label := labels.get(photo):
            reading.entries.append(Entry(label, photo, rows[label], split))
        elif {split, photo.parent} & with_labels or is_for_empty_photos(photo.parent):
            reading.entries.append(Entry(None, photo, [], split))
        elif split and photo not in account:
            account.ignore(photo, "photo(s) of a split in which none has a label file")


def _name_lists(described: list[Path], reading: Reading) -> list[Path]:
    """Darknet's `obj.data` says which list is meant. A YAML file that was chosen needs none."""
    if not reading.whole_folder and any(map(is_yaml, described)):
        return []
    paths = (settings_in(file).get("names", "") for file in described if not is_yaml(file))
    stated = {stated_path(path)[-1] for path in paths}
    named = [file for file in reading.tree.files if file.name in stated]
    return named or list(filter(is_name_list, reading.tree.files))


def _chosen(files: list[Path], reading: Reading) -> list[Path]:
    """One file for each set. A file below another's folder is part of that set."""
    by_folder = defaultdict(list)
    for file in files:
        if not any(other.parent in file.parent.parents for other in files):
            by_folder[file.parent].append(file)
    chosen = []
    for own in by_folder.values():
        first, *others = sorted(own, key=lambda file: file.stem not in ("data", "obj"))
        for other in others:
            if first.stem not in ("data", "obj") and settings_in(other) != settings_in(first):
                raise InputError(
                    f"{first} and {other} both describe a data set. Give the one that you mean as "
                    "--data."
                )
            reading.account.ignore(other, f"file(s) that describe the set besides {first.name}")
        reading.account.annotations.add(first)
        chosen.append(first)
    return chosen


def _listed_photos(
    file: Path | None, settings: dict[str, Any], folder: Path, reading: Reading
) -> Listed:
    places = stated_places(settings, file, reading) if file else []
    if file and SAVED_MARK.encode() in head(file) and len({place for place, _ in places}) == 1:
        # Ultralytics needs a `val`, so a set that this package saved names its one folder twice.
        places = places[:1]
    is_stated, places = bool(places), places or lists_under(folder, reading)
    listed: Listed = [
        (photo, split) for place, split in places for photo in photos_at(place, split, reading)
    ]
    if not is_stated:
        covered, named = {place.parent for place, _ in places}, {photo for photo, _ in listed}
        rest = (p for p in reading.tree.photos if p.is_relative_to(folder) and p not in named)
        listed += [(photo, None) for photo in rest if covered.isdisjoint(photo.parents)]
    return list(dict.fromkeys(listed))


def _label_files(photos: dict[Path, Any], folder: Path, reading: Reading) -> dict[Path, Path]:
    """Each photo's label file: where Ultralytics and Darknet look, or in a folder of labels."""
    account, locator = reading.account, reading.locator
    owners: dict[Path, Path] = {}
    for photo in photos:
        label = next(filter(os.path.isfile, _usual_places(photo)), None)
        if label is None or is_name_list(label) or label in account:
            continue
        if (other := owners.setdefault(label, photo)) != photo:
            raise InputError(
                f"{label} could be for {other} or for {photo}. Rename or move the photo that it is "
                "not for."
            )
    labels = {photo: label for label, photo in owners.items()}
    paired = {label.parent: photo.parent for label, photo in owners.items()}
    for place, texts in _other_labels(set(owners), folder, reading).items():
        stems = [(text.stem,) for text in texts]
        found = (
            {} if place in paired else locator.locate(stems, place, reading.tree.split_of(place))
        )
        for text, stem in zip(texts, stems, strict=True):
            home = {paired[place]} if place in paired else set()
            meant = found.get(stem) or locator.pick(text.stem, home, place)
            if meant is None:
                account.skip(f"{text}, line 1: {locator.missing(text.stem)}", text)
            elif meant in labels:
                account.ignore(text, "label file(s) for photos that have another, which is used")
            elif meant in photos:
                labels[meant] = text
            else:
                reason = "label file(s) for photos that are in no split"
                account.ignore(text, reason, surprising=reading.whole_folder)
    return labels


def _usual_places(photo: Path) -> list[Path]:
    beside = photo.with_suffix(".txt")
    parts = beside.parts
    places = [
        Path(*parts[:index], "labels", *parts[index + 1 :])
        for index in reversed(range(len(parts) - 1))
        if parts[index].lower() in ("images", "jpegimages")
    ]
    return [*places, beside]


def _other_labels(claimed: set[Path], folder: Path, reading: Reading) -> dict[Path, list[Path]]:
    """The label files that are not in the usual place of any listed photo, by their folders."""
    texts = {Path(e.path) for place in {c.parent for c in claimed} for e in visible_entries(place)}
    if reading.whole_folder or not claimed:
        texts |= {file for file in reading.tree.with_suffix(".txt") if file.is_relative_to(folder)}
    others = defaultdict(list)
    for text in sorted(text for text in texts - claimed if text.suffix.lower() == ".txt"):
        is_empty = not head(text).strip() and photo_key(text.stem) in reading.tree.photo_keys
        if text not in reading.account and (is_empty or _has_rows(text)):
            others[text.parent].append(text)
    return others
