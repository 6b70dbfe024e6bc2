"""The files that number YOLO's classes: `data.yaml`, and lists with one name on each line."""

from pathlib import Path
from typing import Any, TypeAlias

import yaml

from keras_pscaps.data.account import Account
from keras_pscaps.data.readers.annotations import number
from keras_pscaps.errors import InputError
from keras_pscaps.files import read_text

Names: TypeAlias = dict[float, str]


def is_yaml(file: Path) -> bool:
    return file.suffix.lower() in (".yaml", ".yml")


def is_name_list(file: Path) -> bool:
    return file.name.lower() == "classes.txt" or file.suffix.lower() in (".names", ".labels")


def settings_in(file: Path) -> dict[str, Any]:
    """The keys of a YAML file or of Darknet's `obj.data`, in lower case."""
    if not is_yaml(file):
        pairs = (line.partition("#")[0].partition("=") for line in read_text(file).splitlines())
        return {key.strip().lower(): value.strip() for key, _, value in pairs}
    try:
        # This loader leaves every value as text, so that the classes `no` and `007` survive.
        settings = yaml.load(read_text(file).expandtabs(2), yaml.BaseLoader)
    except yaml.YAMLError as error:
        cause = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        raise InputError(f"{file} is not valid YAML: {cause}. Correct that line.") from error
    return {str(k).lower(): v for k, v in settings.items()} if isinstance(settings, dict) else {}


def names_in(file: Path) -> Names:
    settings = settings_in(file) if is_yaml(file) else {"names": _lines(file)}
    count = str(settings.get("nc", ""))
    listed = settings.get("names") or (count.isdecimal() and [*map(str, range(int(count)))])
    if isinstance(listed, list):
        listed = dict(enumerate(listed))
    is_sound = isinstance(listed, dict) and all(
        str(key).isdecimal() and isinstance(name, str) for key, name in listed.items()
    )
    if not listed or not is_sound:
        raise InputError(
            f"{file} does not name the classes. In YAML write `names: [cat, dog]`, and in "
            "classes.txt one name on each line."
        )
    if count and number(count) != len(listed):
        raise InputError(
            f"{file} has `nc: {count}`, but {len(listed)} `names`. Correct one of them."
        )
    return dict(sorted((float(key), name.strip()) for key, name in listed.items()))


def _lines(file: Path) -> list[str]:
    names = [line.strip() for line in read_text(file).rstrip().splitlines()]
    if "" in names:
        blank = names.index("")
        raise InputError(
            f"{file}, line {blank + 1}, is blank, so {next(filter(None, names[blank:]))!r} could "
            f"be class {blank} or a later one. Delete the line if the labels do not count it, or "
            "else write any name on it."
        )
    if len(set(names)) < len(names):
        line, name = next((n, name) for n, name in enumerate(names) if name in names[:n])
        raise InputError(
            f"{file}, line {line + 1}, repeats {name!r}. Delete the line if the labels do not "
            "count it. If two numbers do mean one class, list the names in a data.yaml instead."
        )
    return names


class Numbering:
    """Which list of names a label file's numbers refer to. labelImg saves one in each folder."""

    def __init__(self, lists: list[Path], account: Account) -> None:
        self._lists, self._account = {file: names_in(file) for file in lists}, account
        self._chosen: dict[tuple[Path, Path | None], Names] = {}

    def names_for(self, folder: Path, described: Path | None) -> Names:
        """`described` is the YAML file that lists the photo, if one does."""
        if (folder, described) not in self._chosen:
            self._chosen[folder, described] = self._choose(folder, described)
        return self._chosen[folder, described]

    def _choose(self, folder: Path, described: Path | None) -> Names:
        above = [file for file in self._lists if folder.is_relative_to(file.parent)]
        depth = max((len(file.parts) for file in above), default=0)
        nearest = [file for file in above if len(file.parts) == depth]
        if described:
            return self._unless_renumbered(described, nearest)
        files = sorted(nearest or self._lists, key=lambda file: -len(self._lists[file]))
        names = self._lists[files[0]]
        for file in files:
            if not self._lists[file].items() <= names.items():
                raise _two_numberings(files[0], file, folder)
            self._account.annotations.add(file)
        return names

    def _unless_renumbered(self, described: Path, nearest: list[Path]) -> Names:
        names = names_in(described)
        for file in nearest:
            differing = self._lists[file].items() - names.items()
            if any(name in names.values() for _, name in differing):
                raise _two_numberings(described, file, file.parent)
            if not differing:
                self._account.annotations.add(file)
            elif file not in self._account:
                self._account.ignore(file, f"list(s) of classes that differ from {described.name}")
        return names


def _two_numberings(first: Path, second: Path, folder: Path) -> InputError:
    return InputError(
        f"{first} and {second} number the classes differently, and either could be meant for the "
        f"labels in {folder}. Move away the one that they were not made with."
    )
