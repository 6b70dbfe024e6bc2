"""The run folder's format. `docs/training.md` describes it for users."""

import hashlib
import json
import os
import platform
import shutil
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock

import keras_pscaps
from keras_pscaps.errors import InputError
from keras_pscaps.files import (
    PathLike,
    atomic_path,
    csv_text,
    read_json,
    write_json,
    write_text,
)
from keras_pscaps.interrupts import uninterrupted
from keras_pscaps.owned import BANK_FOLDERS, RUN_SUBFOLDERS, holds_run, leftovers, own_files
from keras_pscaps.training.config import TrainConfig

if TYPE_CHECKING:
    from keras_pscaps.data.provenance import Manifest

FORMAT = 3
_HISTORY_MEMBER = "history.json"
_LEADS_MEMBER = "leads.float32"

History = list[dict[str, Any]]


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other processes out. The system lets go of the lock however this one ends."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder with --out.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(
            f"{folder} is in use by another process. Wait for it to end, or choose another --out."
        ) from None
    try:
        for leftover in leftovers(folder):
            shutil.rmtree(leftover, ignore_errors=True)
        yield
    finally:
        lock.release()


@contextmanager
def unless_held_open() -> Iterator[None]:
    """Windows does not let a file be replaced while another program, such as Excel, has it open."""
    try:
        yield
    except PermissionError as error:
        warnings.warn(
            f"{error.filename2 or error.filename} was not updated ({error.strerror}). If another "
            "program has it open, close it. The next epoch, or `train --resume`, writes it again.",
            stacklevel=3,
        )


@contextmanager
def _reading(file: Path, remedy: str = "Restore it.") -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, zipfile.BadZipFile) as error:
        raise InputError(f"{file} is damaged ({error}). {remedy}") from error


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class RunFolder:
    """One run's files.

    The checkpoint holds the history too, so one rename commits an epoch. Every other file can be
    made again from it, and `metrics.json`, written last, marks the run as finished.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()
        self.config = self.path / "config.json"
        self.checkpoint = self.path / "checkpoint.keras"
        self.history = self.path / "history.csv"
        self.model = self.path / "model.keras"
        self.metrics = self.path / "metrics.json"
        self.manifest = self.path / "images.json"
        self.report = self.path / "report.html"
        self.analysis = self.path / "analysis.json"
        self.labelling = self.path / "labelling.json"
        self.found_boxes = self.path / "found_boxes.json"
        self.found_sheet = self.path / "found_boxes.png"
        self.cut_outs = self.path / BANK_FOLDERS[0]
        self.cut_out_sheet = self.path / "cutouts.png"
        self.made_photos = self.path / "made_photos"
        self.heatmaps = self.path / "heatmaps"
        self.tensorboard = self.path / "tensorboard"

    @classmethod
    def of_model(cls, source: PathLike) -> "RunFolder | None":
        """The run that a model, named as `load_model` takes it, belongs to."""
        folder = cls(source)
        if folder.path.name in (folder.model.name, folder.checkpoint.name):
            folder = cls(folder.path.parent)
        is_run = folder.config.exists() and (folder.checkpoint.exists() or holds_run(folder.path))
        return folder if is_run else None

    def existing_files(self) -> list[Path]:
        """In an order of deletion that never leaves a folder that looks like another run's."""
        own = (self.metrics, self.analysis, self.report, self.checkpoint, self.model, self.history)
        of_data = (
            self.cut_out_sheet,
            self.found_sheet,
            self.found_boxes,
            self.labelling,
            self.manifest,
        )
        subfolders = [self.path / name for name in RUN_SUBFOLDERS]
        return [p for p in (*own, *of_data, *subfolders, self.config) if os.path.lexists(p)]

    def check_free(self, overwrite: bool, data: PathLike = "", *inputs: PathLike | None) -> None:
        """Refuses to start a run over another, or over any file that is not a run's."""
        found = self.existing_files()
        is_run = holds_run(self.path) or self._has_own_checkpoint()
        if foreign := [p for p in found if not is_run or p.is_dir() != (p.name in RUN_SUBFOLDERS)]:
            raise InputError(
                f"{self.path} already holds {foreign[0].name}, which is not from a run of this "
                "package, so it is never replaced. Move it, or choose another --out."
            )
        banked = [path for name in BANK_FOLDERS if os.path.lexists(path := self.path / name)]
        if banked and not (self.cut_outs / "bank.json").exists():
            raise InputError(
                f"{self.path} already holds {banked[0].name}, which is not from a run of this "
                "package. Move it, or choose another --out."
            )
        if found and not overwrite:
            raise InputError(
                f"{self.path} already holds {found[0].name}. Continue that run with --resume, "
                "replace it with --overwrite, or choose another --out."
            )
        if self.found_boxes.is_file() and (
            os.path.realpath(data) == os.path.realpath(self.found_boxes)
            or self.found_boxes_are_edited()
        ):
            raise InputError(
                f"{self.found_boxes} has been edited or is this run's data, so it is never "
                "replaced. Move it, or choose another --out."
            )
        own = [path.resolve() for path in found]
        for given in (Path(path) for path in (data, *inputs) if path):
            if any(given.resolve().is_relative_to(path) for path in own):
                raise InputError(
                    f"The new run reads {given}, which belongs to the run that it would replace. "
                    "Copy that elsewhere first, or choose another --out."
                )

    def _has_own_checkpoint(self) -> bool:
        with suppress(InputError, OSError):
            return bool(self.read_history())
        return False

    def clear(self, keep_model: bool = False) -> None:
        """Deletes the run but for its cut-outs. Other files stay, and so do linked folders."""
        kept = (self.model, self.config, self.manifest) if keep_model else ()
        for path in (path for path in self.existing_files() if path not in kept):
            for file in own_files(path) if path.name in RUN_SUBFOLDERS else [path]:
                with unless_held_open() if file == self.history else nullcontext():
                    file.unlink()
            with suppress(OSError):
                path.rmdir()

    def write_manifest(self, manifest: "Manifest") -> None:
        write_text(self.manifest, json.dumps(vars(manifest)))

    def read_manifest(self) -> "Manifest | None":
        """None for a run of format 1, which did not record its images."""
        from keras_pscaps.data.provenance import Manifest

        remedy = "Restore it, or copy model.keras out of the folder to use it without its record."
        if self.read_header()["format"] == 1:
            return None
        if not self.manifest.exists():
            raise InputError(
                f"{self.manifest}, the list of this run's images, is missing. {remedy}"
            )
        with _reading(self.manifest, remedy):
            return Manifest.from_json(read_json(self.manifest))

    def read_labelling(self) -> dict[str, Any]:
        """In a run of format 2, `found` has each photo's box and clarity, by its digest."""
        with _reading(self.labelling, "Delete it, and the boxes are found again."):
            record = read_json(self.labelling) if self.labelling.exists() else {"found": {}}
            found = {key: ([*map(float, b)], float(c)) for key, (b, c) in record["found"].items()}
            return record | {"found": found}

    def write_found_boxes(self, content: dict[str, Any]) -> None:
        """Its digest is kept, so that a file which the user has corrected is never replaced."""
        text = json.dumps(content, indent=1)
        write_json(self.labelling, self.read_labelling() | {"written": _digest(text.encode())})
        write_text(self.found_boxes, text)

    def found_boxes_are_edited(self) -> bool:
        return self.found_boxes.is_file() and (
            _digest(self.found_boxes.read_bytes()) != self.read_labelling().get("written")
        )

    def read_analysis(self) -> dict[str, Any]:
        with _reading(self.analysis, "Delete it, and it is measured again."):
            return {**read_json(self.analysis)} if self.analysis.exists() else {}

    def read_metrics(self) -> dict[str, Any]:
        with _reading(self.metrics, "Delete it, and `train --resume` writes it again."):
            metrics = read_json(self.metrics)
            return metrics | {key: metrics[key] for key in ("epochs", "threshold")}

    def write_config(self, config: TrainConfig, data_fingerprint: str, backend: str) -> None:
        versions = {"keras_pscaps": keras_pscaps.__version__, "python": platform.python_version()}
        for package in ("keras", backend, "numpy"):
            with suppress(metadata.PackageNotFoundError):
                versions[package] = metadata.version(package)
        header = {"format": FORMAT, "versions": versions, "data_fingerprint": data_fingerprint}
        write_json(self.config, {**header, "config": config.to_json()})

    def read_header(self) -> dict[str, Any]:
        try:
            header = read_json(self.config)
            written_format = int(header["format"])
            if written_format <= FORMAT:
                header |= {key: header[key] for key in ("versions", "data_fingerprint")}
        except FileNotFoundError:
            raise InputError(
                f"{self.path} holds no run: it has no config.json. Check the path, or start one "
                "with --data."
            ) from None
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(f"{self.config} is damaged or not ours. Restore it.") from error
        if written_format > FORMAT:
            raise InputError(
                f"{self.path} has run format {written_format}, and this release reads up to "
                f"{FORMAT}. Upgrade keras_pscaps."
            )
        return header

    def read_config(self) -> TrainConfig:
        header = self.read_header()
        with _reading(self.config):
            return TrainConfig.from_json(header["config"])

    def write_checkpoint(self, model: Any, history: History, leads: bytes = b"") -> None:
        with uninterrupted(), atomic_path(self.checkpoint) as draft:
            model.save(draft)
            with zipfile.ZipFile(draft, "a") as archive:
                archive.writestr(_HISTORY_MEMBER, json.dumps(history))
                if leads:
                    archive.writestr(_LEADS_MEMBER, leads)

    def read_leads(self) -> bytes:
        """What `Shortcuts` knew after the last whole epoch, if that epoch took them."""
        if not self.checkpoint.exists():
            return b""
        with _reading(self.checkpoint), zipfile.ZipFile(self.checkpoint) as archive:
            return archive.read(_LEADS_MEMBER) if _LEADS_MEMBER in archive.namelist() else b""

    def read_history(self) -> History:
        if not self.checkpoint.exists():
            return []
        remedy = f"Restore it, or start a new run from {self.model} with --from."
        with _reading(self.checkpoint, remedy), zipfile.ZipFile(self.checkpoint) as archive:
            rows = json.loads(archive.read(_HISTORY_MEMBER))
            return [row | {"seconds": float(row["seconds"])} for row in rows]

    def write_history(self, history: History) -> None:
        columns = list(dict.fromkeys(key for row in history for key in row))
        write_text(
            self.history, csv_text([columns, *([r.get(c) for c in columns] for r in history)])
        )
