"""Which photos each split of a YOLO set has, by `data.yaml`, `obj.data` or lists of paths."""

import os
from collections import Counter
from pathlib import Path, PureWindowsPath
from typing import Any, TypeAlias

from keras_pscaps.data.readers.annotations import Reading
from keras_pscaps.data.readers.common import SPLIT_ALIASES
from keras_pscaps.data.readers.image_files import IMAGE_SUFFIXES, list_images
from keras_pscaps.data.readers.locating import stated_path
from keras_pscaps.data.readers.tree import head, split_of_entry
from keras_pscaps.errors import InputError
from keras_pscaps.files import read_text

Listed: TypeAlias = list[tuple[Path, str | None]]


def stated_places(settings: dict[str, Any], file: Path, reading: Reading) -> Listed:
    """The folders and the lists of paths that a file of settings names, each with its split."""
    names = [
        (key, str(name))
        for key in SPLIT_ALIASES
        for name in (settings[key] if isinstance(settings.get(key), list) else [settings.get(key)])
        if name not in (None, "", "null", "~")
    ]
    base = str(settings.get("path", ""))
    places = {name: _as_stated(name, base, file.parent) for _, name in names}
    # Where some relative paths hold, the set has not moved, and the others are simply missing.
    has_moved = not any(places.values())
    moved = {
        name: _moved(name, base, file.parent) or _moved(name, base, reading.tree.root)
        for name, place in places.items()
        if not place and (has_moved or PureWindowsPath(base, name).anchor)
    }
    claims = Counter([*places.values(), *moved.values()])
    places |= {name: place for name, place in moved.items() if claims[place] == 1}
    found: Listed = []
    for key, name in names:
        if place := places[name]:
            found.append((place, SPLIT_ALIASES[key]))
        elif SPLIT_ALIASES[key] == "train":
            raise InputError(
                f"{file} puts the training photos at {name}, and there is nothing there. "
                "Give their path from that file's folder, as in `train: images/train`."
            )
        else:
            reading.account.ignore(f"{file}, `{key}: {name}`", "split(s) whose path leads nowhere")
    return found


def _as_stated(name: str, base: str, folder: Path) -> Path | None:
    """`path` is often another computer's, and Roboflow writes `../` for the file's own folder."""
    spellings = (PureWindowsPath(base) / name, PureWindowsPath(name))
    places = [folder / os.path.expanduser(spelling.as_posix()) for spelling in spellings]
    places.append(folder / spellings[1].as_posix().removeprefix("../"))
    return next((Path(os.path.normpath(p)) for p in places if os.path.exists(p)), None)


def _moved(name: str, base: str, folder: Path) -> Path | None:
    """Ever shorter ends of another computer's path are tried in the folder."""
    path = PureWindowsPath(base) / name
    parts = [part for part in path.parts if part not in (path.anchor, "..")]
    ends = [folder.joinpath(*parts[start:]) for start in range(len(parts))]
    # A lone "images" is too short an end to tell one split from another.
    if SPLIT_ALIASES.keys() & parts[-2:-1]:
        ends.pop()
    return next(filter(os.path.exists, ends), None)


def lists_under(folder: Path, reading: Reading) -> Listed:
    """Darknet's `train.txt` and its like, where no file names them."""
    texts = [file for file in reading.tree.with_suffix(".txt") if file.is_relative_to(folder)]
    suffixes = tuple(suffix.encode() for suffix in IMAGE_SUFFIXES)
    return [
        (file, split)
        for file in texts
        if (split := split_of_entry(file))
        and head(file).strip().partition(b"\n")[0].strip().lower().endswith(suffixes)
    ]


def photos_at(place: Path, split: str | None, reading: Reading) -> list[Path]:
    if place.is_dir():
        return list(map(Path, list_images(place)))
    reading.account.annotations.add(place)
    lines = enumerate(map(str.strip, read_text(place).splitlines()), 1)
    names = {line: name for line, name in lines if name and not name.startswith("#")}
    found = reading.locator.locate(map(stated_path, names.values()), place.parent, split)
    photos = {}
    for line, name in names.items():
        photo = found.get(stated_path(name))
        if photo is None:
            reading.account.skip(f"{place}, line {line}: {reading.locator.missing(name)}")
        elif photo in photos:
            reading.account.ignore(f"{place}, line {line}", "row(s) that repeat an earlier row")
        else:
            photos[photo] = line
    return list(photos)
