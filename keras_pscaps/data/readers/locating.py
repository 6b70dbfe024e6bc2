"""Finding the photo that an annotation means.

A path that exists is taken as it stands. A path from another computer, or a bare name, is looked
for only in the folders that belong with the annotation, so a missing photo is never replaced by
a namesake from elsewhere.
"""

import operator
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import takewhile
from pathlib import Path
from typing import TypeAlias

from keras_pscaps.data.readers.image_files import is_image, visible_entries
from keras_pscaps.data.readers.tree import CONTAINERS, Tree, folded, photo_key, split_named
from keras_pscaps.errors import InputError

# A path as an annotation states it, cut at its slashes.
Stated: TypeAlias = tuple[str, ...]


def stated_path(text: str) -> Stated:
    parts = [part for part in re.split(r"[/\\]", text.strip()) if part not in ("", ".")]
    return ("/",) * text.startswith(("/", "\\")) + tuple(parts or [""])


class Locator:
    """`homes` are further folders from which stated paths may start."""

    def __init__(self, tree: Tree, annotations: Iterable[Path], homes: Sequence[Path] = ()) -> None:
        self.tree, self._homes = tree, homes
        self._place, self._photos_in = cache(self._place_of), cache(_photos_by_key)
        self._annotated = self._beginnings({file.parent for file in annotations})
        self._folders_with: dict[str, set[Path]] = defaultdict(set)
        for photo in tree.photos:
            self._folders_with[photo_key(photo.name)].add(photo.parent)
        self._folders = set().union(*self._folders_with.values())
        self._with_photos = self._beginnings(self._folders)

    def locate(
        self, paths: Iterable[Stated], folder: Path, split: str | None = None, subset: str = ""
    ) -> dict[Stated, Path]:
        """The photos that one file, or one `folder` of files, names. Missing ones are left out.

        `split` and `subset` are what else is known of them, and may be the names of their folders.
        """
        groups: dict[Stated, set[str]] = defaultdict(set)
        for *folders, name in paths:
            groups[tuple(folders)].add(name)
        exact = {key: self._as_stated(key, names, folder) for key, names in groups.items()}
        taken = set().union(*exact.values())
        claims: dict[Path, dict[Stated, tuple[bool, bool]]] = defaultdict(dict)
        for stated, names in groups.items():
            places = exact[stated] or self._likeliest(stated, names, folder, split, folded(subset))
            is_moved = not exact[stated] and bool(_telling(stated))
            for name in names:
                if photo := self.pick(name, places - taken if is_moved else places, folder):
                    claims[photo][*stated, name] = not is_moved, name == photo.name
        found: dict[Stated, Path] = {}
        for photo, strengths in claims.items():
            best = [path for path in strengths if strengths[path] == max(strengths.values())]
            if len(best) == 1 or strengths[best[0]][0]:
                found |= dict.fromkeys(best, photo)
        return found

    def pick(self, name: str, places: set[Path], folder: Path) -> Path | None:
        """The photo of that name in these places, or else the one with another extension."""
        key = photo_key(name)
        places = places if len(places) == 1 else places & self._folders_with.get(key, set())
        same_stem = sorted(p for place in places for p in self._photos_in(place).get(key, ()))
        photos = (
            [photo for photo in same_stem if photo.name == name]
            or [photo for photo in same_stem if folded(photo.name) == folded(name)]
            or same_stem
        )
        photos = [photo for photo in photos if photo.parent == folder] or photos
        if len(photos) > 1:
            raise InputError(
                f"An annotation in {folder} names the photo {name!r}, which could be {photos[0]} "
                f"or {photos[1]}. State its folder and extension there, or rename or move the "
                "photo that is not meant."
            )
        return photos[0] if photos else None

    def missing(self, name: str) -> str:
        """The end of a message about a photo that was not found."""
        namesakes = self._folders_with.get(photo_key(stated_path(name)[-1]))
        hint = f" The one of that name in {min(namesakes)} is another." if namesakes else ""
        return f"there is no photo {name!r}.{hint}"

    def is_apart(self, folder: Path) -> bool:
        """Whether the layout leaves open which folder of photos a folder of labels is for."""
        return self._place(folder) not in self._folders_at

    def has_folder(self, name: str) -> bool:
        return (folded(name),) in self._endings

    def _as_stated(self, stated: Stated, names: set[str], folder: Path) -> set[Path]:
        places = [home.joinpath(*stated) for home in (folder, self.tree.root) if stated]
        places += [home.joinpath(*(p for p in stated if p != "..")) for home in self._homes]
        for place in (Path(os.path.normpath(place)) for place in places):
            if self._holds_any(place, names):
                return {place}
        return set()

    def _holds_any(self, place: Path, names: set[str]) -> bool:
        return any(photo_key(name) in self._photos_in(place) for name in names)

    def _likeliest(
        self, stated: Stated, names: set[str], folder: Path, split: str | None, subset: str
    ) -> set[Path]:
        own, wanted = self._place(folder), tuple(map(folded, stated))
        if not stated and not subset and not split:
            alike = {p for p in self._folders_at.get(own, ()) if self._holds_any(p, names)}
            if alike:
                return alike
        here = max(k for k in range(len(wanted) + 1) if wanted[len(wanted) - k :] in self._endings)
        is_elsewhere = bool(_telling(wanted[: len(wanted) - here]))
        if stated and re.fullmatch(r"/|\w+:", stated[0]) and len(self._folders) == 1:
            is_elsewhere = False
        needs_subset = any(subset in place for place in self._folders_at)
        ranks = {}
        for place in set().union(*(self._folders_with.get(photo_key(n), ()) for n in names)):
            if here and tuple(map(folded, place.parts[-here:])) != wanted[-here:]:
                continue
            start = Path(*place.parts[: len(place.parts) - here])
            base, start_split = self._place(start), self.tree.split_of(start)
            shared = _shared(base, own)
            extra = [part for part in base[shared:] if part != subset and not split_named(part)]
            is_anothers = shared < len(own) and (
                own[: shared + 1] in self._with_photos
                or (shared < len(base) and base[: shared + 1] in self._annotated)
            )
            if place == folder or not (
                is_anothers
                or (is_elsewhere and extra)
                or (split and start_split not in (None, split))
                or (needs_subset and not here and subset not in base)
            ):
                same_split = bool(split) and start_split == split
                ranks[place] = shared, same_split, _shared(base[::-1], own[::-1]), not extra
        return {place for place, rank in ranks.items() if rank == max(ranks.values())}

    def _place_of(self, folder: Path) -> Stated:
        """A folder's path in the tree, so that `a/images/b` and `a/labels/b` are one place."""
        inside = folder.is_relative_to(self.tree.root)
        return _telling(folder.relative_to(self.tree.root).parts) if inside else ()

    def _beginnings(self, folders: set[Path]) -> set[Stated]:
        places = set(map(self._place, folders))
        return {place[:length] for place in places for length in range(len(place) + 1)}

    @cached_property
    def _folders_at(self) -> dict[Stated, list[Path]]:
        folders = defaultdict(list)
        for folder in self._folders:
            folders[self._place(folder)].append(folder)
        return dict(folders)

    @cached_property
    def _endings(self) -> set[Stated]:
        paths = [tuple(map(folded, folder.parts)) for folder in self._folders]
        return {(), *(path[start:] for path in paths for start in range(len(path)))}


def _telling(parts: Iterable[str]) -> Stated:
    return tuple(part for part in map(folded, parts) if part not in CONTAINERS and part != "..")


def _shared(first: Stated, second: Stated) -> int:
    return sum(takewhile(bool, map(operator.eq, first, second)))


def _photos_by_key(folder: Path) -> dict[str, list[Path]]:
    photos = defaultdict(list)
    for entry in visible_entries(folder) if os.path.isdir(folder) else ():
        if not entry.is_dir() and is_image(entry.path):
            photos[photo_key(entry.name)].append(Path(entry.path))
    return dict(photos)
