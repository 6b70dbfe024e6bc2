"""The run folder's format. `docs/training.md` describes it for users."""

import json
import platform
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock

import keras_pscaps
from keras_pscaps.errors import InputError
from keras_pscaps.files import (
    STAGING_PREFIX,
    PathLike,
    atomic_path,
    csv_text,
    read_json,
    write_json,
    write_text,
)
from keras_pscaps.training.config import TrainConfig

FORMAT = 1
_HISTORY_MEMBER = "history.json"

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
        for leftover in [*folder.glob(f"{STAGING_PREFIX}*"), *folder.glob(f"*/{STAGING_PREFIX}*")]:
            shutil.rmtree(leftover, ignore_errors=True)
        yield
    finally:
        lock.release()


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
        self.report = self.path / "report.html"
        self.analysis = self.path / "analysis.json"
        self.heatmaps = self.path / "heatmaps"
        self.tensorboard = self.path / "tensorboard"

    def existing_files(self) -> list[Path]:
        """In an order of deletion that never leaves a folder that looks like another run's."""
        own = (self.metrics, self.analysis, self.report, self.checkpoint, self.model, self.history)
        return [p for p in (*own, self.heatmaps, self.tensorboard, self.config) if p.exists()]

    def clear(self) -> None:
        for path in self.existing_files():
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()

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
        try:
            return TrainConfig.from_json(self.read_header()["config"])
        except (TypeError, KeyError) as error:
            raise InputError(f"{self.config} is damaged ({error}). Restore it.") from error

    def write_checkpoint(self, model: Any, history: History) -> None:
        with atomic_path(self.checkpoint) as draft:
            model.save(draft)
            with zipfile.ZipFile(draft, "a") as archive:
                archive.writestr(_HISTORY_MEMBER, json.dumps(history))

    def read_history(self) -> History:
        if not self.checkpoint.exists():
            return []
        try:
            with zipfile.ZipFile(self.checkpoint) as archive:
                return json.loads(archive.read(_HISTORY_MEMBER))
        except (zipfile.BadZipFile, KeyError) as error:
            raise InputError(
                f"{self.checkpoint} is damaged. Restore it, or start a new run from "
                f"{self.model} with --from."
            ) from error

    def write_history(self, history: History) -> None:
        columns = list(history[0])
        write_text(
            self.history, csv_text([columns, *([r.get(c) for c in columns] for r in history)])
        )
