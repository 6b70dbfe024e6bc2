"""YOLO: a text file for each photo, with the classes in `data.yaml` or `classes.txt`."""

import math
import os
import warnings
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from keras_pscaps.data.readers.annotations import Annotations, Entry, Row, Tree, number
from keras_pscaps.data.readers.common import SPLIT_ALIASES
from keras_pscaps.data.readers.image_files import list_images
from keras_pscaps.errors import InputError
from keras_pscaps.files import read_text

YAML_SUFFIXES = (".yaml", ".yml")


def find(tree: Tree) -> list[Path]:
    """The file that names the classes, as a list of one."""
    described = [file for file in tree.with_suffix(*YAML_SUFFIXES) if "names" in read_text(file)]
    named = [f for f in tree.files if f.name.lower() == "classes.txt" or f.suffix == ".names"]
    return sorted(described or named, key=lambda f: (len(f.parts), f.stem != "data"))[:1]


def read(files: list[Path], tree: Tree) -> Annotations:
    (file,) = files
    settings = _settings(file)
    names = _names(settings.get("names"), file)
    found = Annotations(list(names.values()))
    splits = _listed_photos(settings, file, found)
    if not splits:
        for photo in tree.photos:
            splits.setdefault(tree.split_of(photo) or "train", []).append(photo)
    texts = {text.with_suffix(".txt"): text for text in tree.with_suffix(".txt")}
    claimed = set()
    for split, photos in splits.items():
        labels = [_label_file(photo, texts) for photo in photos]
        if not any(labels):
            warnings.warn(
                f"Left out the {len(photos)} {split} photo(s) of {tree.root}: none is labelled.",
                stacklevel=2,
            )
            continue
        claimed |= set(labels)
        for photo, label in zip(photos, labels, strict=True):
            rows = _rows(label, names, "kpt_shape" in settings, found) if label else []
            found.entries.append(Entry(split, photo, rows, in_shares=True))
    folders, stems = {label.parent for label in claimed if label}, {p.stem for p in tree.photos}
    found.problems += [
        f"{text}, line 1: there is no photo {text.stem!r}."
        for text in texts.values()
        if text.parent in folders
        and text not in claimed
        and text.stem not in stems
        and read_text(text).lstrip()[:1].isdigit()
        and text.name.lower() != "classes.txt"
    ]
    return found


def _settings(file: Path) -> dict[str, Any]:
    if file.suffix.lower() not in YAML_SUFFIXES:
        return {"names": [name for name in read_text(file).splitlines() if name.strip()]}
    try:
        # This loader leaves every value as text, so that the classes `no` and `007` survive.
        settings = yaml.load(read_text(file).expandtabs(2), yaml.BaseLoader)
    except yaml.YAMLError as error:
        cause = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        raise InputError(f"{file} is not valid YAML: {cause}. Correct that line.") from error
    return settings if isinstance(settings, dict) else {}


def _names(listed: object, file: Path) -> dict[float, str]:
    if isinstance(listed, list):
        listed = dict(enumerate(listed))
    if not isinstance(listed, dict) or not listed or not all(str(k).isdecimal() for k in listed):
        raise InputError(
            f"{file} does not name the classes. In YAML write `names: [cat, dog]`, and in "
            "classes.txt one name on each line."
        )
    return dict(sorted((float(key), str(name).strip()) for key, name in listed.items()))


def _listed_photos(
    settings: dict[str, Any], file: Path, found: Annotations
) -> dict[str, list[Path]]:
    splits: dict[str, list[Path]] = {}
    for key, split in SPLIT_ALIASES.items():
        value = settings.get(key)
        for name in value if isinstance(value, list) else [value]:
            if name in (None, "", "null", "~"):
                continue
            place = _locate(str(name), file.parent, str(settings.get("path", "")))
            if place is None and split == "train":
                raise InputError(
                    f"{file} puts the training photos at {name}, and there is nothing there. "
                    "Give their path from that file's folder, as in `train: images/train`."
                )
            if place is None:
                warnings.warn(f"Left out `{key}` of {file}: there is no {name}.", stacklevel=2)
            else:
                splits.setdefault(split, []).extend(_photos_at(place, file.parent, found))
    return splits


def _locate(name: str, folder: Path, base: str = "") -> Path | None:
    """A path may be another computer's, so ever shorter ends of it are tried in the folder."""
    path = PureWindowsPath(base) / name
    parts = [part for part in path.parts if part not in (path.anchor, "..")]
    tails = [folder.joinpath(*parts[start:]) for start in range(len(parts))]
    exact = folder / os.path.expanduser(path.as_posix())
    # A lone "images" is too short an end to tell one split from another.
    if SPLIT_ALIASES.keys() & parts[-2:-1]:
        tails.pop()
    return next(filter(os.path.exists, [*tails, exact]), None)


def _photos_at(place: Path, folder: Path, found: Annotations) -> Iterator[Path]:
    if place.is_dir():
        yield from map(Path, list_images(place))
        return
    for line, name in enumerate(map(str.strip, read_text(place).splitlines()), 1):
        if name and (photo := _locate(name, place.parent) or _locate(name, folder)):
            yield photo
        elif name:
            found.problems.append(f"{place}, line {line}: there is no photo {name!r}.")


def _label_file(photo: Path, texts: dict[Path, Path]) -> Path | None:
    beside = photo.with_suffix(".txt")
    parts = beside.parts
    places = [
        Path(*parts[:index], "labels", *parts[index + 1 :])
        for index in reversed(range(len(parts) - 1))
        if parts[index].lower() in ("images", "jpegimages")
    ]
    places += [beside, beside.parent / "labels" / beside.name]
    return next((texts.get(p, p) for p in places if p in texts or p.is_file()), None)


def _rows(file: Path, names: dict[float, str], key_points: bool, found: Annotations) -> list[Row]:
    rows = []
    for line, text in enumerate(read_text(file).splitlines(), 1):
        if not (words := text.partition("#")[0].split()):
            continue
        where, (label, *values) = f"{file}, line {line}", [number(w.rstrip(",;")) for w in words]
        if len(values) in (4, 5) or (key_points and len(values) > 4):
            x, y, width, height = values[:4]
            box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        elif len(values) >= 6 and len(values) % 2 == 0 and math.isfinite(sum(values)):
            box = min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
        else:
            found.problems.append(f"{where}: expected a class and four numbers, or a polygon.")
            continue
        if label in names:
            rows.append(Row(where, names[label], box))
        else:
            found.problems.append(f"{where}: unknown class {words[0]}.")
    return rows
