"""What an ONNX or LiteRT file says about itself, and running a detector's with no framework.

An export's graph has one threshold, no tiles and perhaps one size. So a detector's file also holds
its bare network, which `Detector` runs just as it runs a Keras model. That copy is compressed
against the graph, whose weights it shares, and so takes little room.
"""

import base64
import json
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from keras_pscaps.detection.network import Network
from keras_pscaps.errors import InputError, import_extra
from keras_pscaps.machine import usable_cores

Served: TypeAlias = Callable[[np.ndarray], dict[str, np.ndarray]]

_VERSION = 1
_MARK = "keras_pscaps_export"
_SUFFIXES = (".onnx", ".tflite")


def record_text(graph: bytes, network: bytes | None, format: str, facts: dict[str, Any]) -> str:
    """The record that follows `graph` in its file. `facts` has `info` and `options`."""
    record = {_MARK: _VERSION, "format": format, **facts}
    if network:
        zstd = import_extra("pyzstd", format, "Exporting a detector")
        settings = {
            zstd.CParameter.windowLog: max(20, (len(graph) + len(network)).bit_length()),
            zstd.CParameter.enableLongDistanceMatching: 1,
            zstd.CParameter.checksumFlag: 1,
        }
        packed = zstd.compress(network, settings, zstd.ZstdDict(graph, is_raw=True).as_prefix)
        record |= {"graph_bytes": len(graph), "network": base64.b64encode(packed).decode()}
    return json.dumps(record)


def has_record(path: Path) -> bool:
    """Whether this package exported this file."""
    return path.is_file() and _record_start(path.read_bytes()) >= 0


def _record_start(content: bytes) -> int:
    return content.rfind(f'{{"{_MARK}": '.encode())


def is_export(model: Any) -> bool:
    """Whether this names an ONNX or LiteRT file, and not a Keras model."""
    if not isinstance(model, str | os.PathLike):
        return False
    path = Path(model).expanduser()
    if path.suffix.lower() in _SUFFIXES:
        return not path.is_dir()
    return path.suffix != ".keras" and has_record(path)


def exported_network(path: Path) -> Network:
    if not path.is_file():
        raise InputError(f"There is no model at {path}.")
    content, again = path.read_bytes(), "Export the model again with `keras-pscaps export`."
    if (start := _record_start(content)) < 0:
        raise InputError(
            f"{path} does not describe itself. It is cut short, or comes from another program or "
            f"an earlier keras_pscaps. {again}"
        )
    damaged = InputError(f"{path} is damaged, or another tool has changed it. {again}")
    try:
        record, _ = json.JSONDecoder().raw_decode(content[start:].decode("latin-1"))
    except ValueError as error:
        raise damaged from error
    if record[_MARK] != _VERSION:
        raise InputError(f"{path} comes from a later keras_pscaps. Upgrade this one.")
    if "network" not in record:
        raise InputError(
            f"{path} is a classifier, and has no windows to detect with. Export a detector, such "
            "as `keras-pscaps train --task detect` makes."
        )
    zstd = import_extra("pyzstd", record["format"], "Running an export")
    try:
        graph = zstd.ZstdDict(content[: record["graph_bytes"]], is_raw=True).as_prefix
        limit = {zstd.DParameter.windowLogMax: 31}
        network = zstd.decompress(base64.b64decode(record["network"]), graph, limit)
    except (ValueError, zstd.ZstdError) as error:
        raise damaged from error
    run = {"onnx": onnx_runtime, "litert": litert_runtime}[record["format"]](network)
    info = record["info"] | {"input_shape": tuple(record["info"]["input_shape"])}
    return Network(lambda x: run(x[None].astype("float32"))["windows"][0], info, record["options"])


def onnx_runtime(content: bytes) -> Served:
    runtime = import_extra("onnxruntime", "onnx", "Running an ONNX file")
    options = runtime.SessionOptions()
    # Between runs, its threads would spin on the core that is decoding the next photo.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = runtime.InferenceSession(content, options)
    names = [output.name for output in session.get_outputs()]
    return lambda images: dict(zip(names, session.run(names, {"images": images}), strict=True))


def litert_runtime(content: bytes) -> Served:
    runtime = import_extra("ai_edge_litert.interpreter", "litert", "Running a LiteRT file")
    interpreter = runtime.Interpreter(model_content=content, num_threads=usable_cores())
    signature, lock = interpreter.get_signature_runner(), threading.Lock()

    def run(images: np.ndarray) -> dict[str, np.ndarray]:
        with lock:  # an interpreter has one set of buffers
            return signature(images=images)

    return run
