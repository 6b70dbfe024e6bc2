"""A run's cut-outs on disk, with small copies of the photos that they came from.

The files are the truth. A cut-out that the user deletes, moves or replaces stays so, because the
index remembers that its photo has been dealt with. `docs/photos.md` describes the format.
"""

import shutil
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from keras_pscaps.cutouts.masks import Outline, around
from keras_pscaps.data import boxes
from keras_pscaps.data.decode import open_image, transparency_of
from keras_pscaps.data.provenance import file_digest
from keras_pscaps.data.readers.image_files import is_image, visible_entries
from keras_pscaps.detection.crops import class_folder, output_stem
from keras_pscaps.errors import InputError
from keras_pscaps.files import atomic_path, read_json, unused_path, write_json
from keras_pscaps.owned import BANK_FOLDERS

FORMAT = 1
# The name of the folder of things to ignore.
NOT = "_not"
_LONGEST_CUT_OUT = 256
_KEPT_OBJECT_SIDE, _KEPT_EMPTY_SIDE = 112, 1024


@dataclass(frozen=True)
class Entry:
    """What is known of one photo.

    Attributes:
        source: Its file's name.
        kind: `"single"`, `"empty"`, `"boxed"`, `"correction"` or `"model-labelled"`.
        size: Its upright (height, width), to which `boxes` refer.
        names: For each box its class, or None where nothing is known.
        cutouts: The digest of each cut-out as it was written, by its path from the run folder.
        quality: How far its boxes can be trusted, from 0 to 1.
        lesson: 0 for the first run, and one more for each teaching since.
    """

    source: str
    kind: str
    size: Sequence[int]
    boxes: list[list[float]] = field(default_factory=list)
    names: list[str | None] = field(default_factory=list)
    cutouts: dict[str, str] = field(default_factory=dict)
    quality: float = 1.0
    held_out: bool = False
    lesson: int = 0


class CutOut(NamedTuple):
    """`entry` is None for a file that the user has added, moved or changed."""

    path: Path
    name: str
    entry: Entry | None

    def pixels(self) -> np.ndarray:
        """RGBA, cut to the object. A file with no transparency is all object."""
        image, mask = open_image(self.path).convert("RGBA"), transparency_of(self.path)
        if mask is not None:
            image.putalpha(mask)
        image = image.crop(image.getbbox())
        image.thumbnail((_LONGEST_CUT_OUT,) * 2)
        return np.asarray(image)


class Bank:
    """`entries` has each photo's `Entry`, by a digest of the photo."""

    def __init__(self, run: Path) -> None:
        self.run = run
        self.folder, self.doubtful, self.photos = (run / name for name in BANK_FOLDERS)
        self.index = self.folder / "bank.json"
        self.entries: dict[str, Entry] = self._read() if self.index.exists() else {}

    def _read(self) -> dict[str, Entry]:
        try:
            stored = read_json(self.index)
            if (written := int(stored["format"])) <= FORMAT:
                return {key: Entry(**entry) for key, entry in stored["photos"].items()}
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(f"{self.index} is damaged ({error}). Restore it.") from error
        raise InputError(
            f"{self.index} has format {written}, and this release reads up to {FORMAT}. Upgrade "
            "keras_pscaps."
        )

    def save(self) -> None:
        photos = {key: asdict(entry) for key, entry in self.entries.items()}
        write_json(self.index, {"format": FORMAT, "photos": photos})

    def photo(self, key: str) -> Path:
        return self.photos / f"{key}.jpg"

    def folder_of(self, name: str, is_doubtful: bool = False) -> Path:
        home = self.doubtful if is_doubtful else self.folder
        return home / (NOT if name == NOT else class_folder(name))

    def add(
        self,
        key: str,
        entry: Entry,
        photo: np.ndarray,
        cut: Sequence[tuple[str, Outline]] = (),
        is_doubtful: bool = False,
    ) -> None:
        """`cut` has the name and outline of each object to cut from `photo`, of any scale."""
        written = {}
        for name, outline in cut:
            alpha = 255 * outline.mask.astype("uint8")
            image = Image.fromarray(np.dstack([photo[around(outline.box, 0)], alpha]))
            image.thumbnail((_LONGEST_CUT_OUT,) * 2)
            folder = self.folder_of(name, is_doubtful)
            path = unused_path(folder / f"{output_stem(entry.source)}.png")
            with atomic_path(path) as draft:
                image.save(draft, "PNG")
            written[path.relative_to(self.run).as_posix()] = file_digest(path)
        kept, known = Image.fromarray(photo), [name is not None for name in entry.names]
        areas = boxes.areas(np.reshape(entry.boxes, (-1, 4))[known])
        side = max(entry.size) * _KEPT_OBJECT_SIDE / np.median(areas) ** 0.5 if any(known) else 0
        kept.thumbnail((round(side) or _KEPT_EMPTY_SIDE,) * 2)
        with atomic_path(self.photo(key)) as draft:
            kept.save(draft, "JPEG", quality=92)
        self.entries[key] = replace(entry, cutouts=written)

    def remove(self, key: str) -> None:
        """Deletes a photo's files, but for those that the user has changed."""
        for path, digest in self.entries.pop(key).cutouts.items():
            if self._is_as_written(path, digest):
                (self.run / path).unlink()
        self.photo(key).unlink(missing_ok=True)

    def copy_from(self, other: "Bank") -> None:
        """Takes another run's files and entries. The index comes with the next `save`."""
        if not other.index.exists():
            raise InputError(f"{other.index} is missing. Restore the folder {other.folder}.")
        without_index = shutil.ignore_patterns(self.index.name)
        for name in (name for name in BANK_FOLDERS if (other.run / name).is_dir()):
            shutil.copytree(
                other.run / name, self.run / name, ignore=without_index, dirs_exist_ok=True
            )
        self.entries = dict(other.entries)

    def reconsider(self, forgotten: Collection[str], known: Collection[str]) -> None:
        """Makes things to ignore of the forgotten classes, until one of them is known again."""
        ignored = self.folder_of(NOT)
        for one in list(self.cut_outs(list(forgotten))):
            ignored.mkdir(exist_ok=True)
            one.path.rename(unused_path(ignored / f"{_forgotten_mark(one.name)}{one.path.suffix}"))
        for key, entry in list(self.entries.items()):
            if set(entry.names) & set(forgotten) and not set(entry.names) & set(known):
                self.remove(key)
        for name in forgotten:
            shutil.rmtree(self.folder_of(name), ignore_errors=True)
        for name in known:
            for path in ignored.glob(f"{_forgotten_mark(name)}*"):
                path.unlink()
        self.save()

    def cut_outs(self, names: Sequence[str], is_doubtful: bool = False) -> Iterator[CutOut]:
        """Every picture that lies in these classes' folders now."""
        written = {
            path: (digest, entry)
            for entry in self.entries.values()
            for path, digest in entry.cutouts.items()
        }
        for name in names:
            folder = self.folder_of(name, is_doubtful)
            for file in visible_entries(folder) if folder.is_dir() else []:
                if file.is_file() and is_image(file.path):
                    path = Path(file.path).relative_to(self.run).as_posix()
                    digest, entry = written.get(path, ("", None))
                    is_ours = self._is_as_written(path, digest)
                    yield CutOut(Path(file.path), name, entry if is_ours else None)

    def trusted(self) -> dict[str, Entry]:
        """The photos whose boxes nobody doubts."""
        return {
            key: entry
            for key, entry in self.entries.items()
            if self.photo(key).exists()
            and all(
                (self.run / path).is_relative_to(self.folder) and self._is_as_written(path, digest)
                for path, digest in entry.cutouts.items()
            )
        }

    def _is_as_written(self, path: str, digest: str) -> bool:
        file = self.run / path
        # An index from elsewhere must never lead to a file outside its run.
        is_inside = ".." not in file.parts[len(self.run.parts) :] and file.is_relative_to(self.run)
        return is_inside and file.is_file() and file_digest(file) == digest


def _forgotten_mark(name: str) -> str:
    return f"forgotten_{zlib.crc32(ascii(name).encode()):08x}"
