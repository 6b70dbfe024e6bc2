"""An ONNX file, converted from the TensorFlow graph."""

import json
from pathlib import Path
from typing import Any

from keras_pscaps.detection.exports import has_record, onnx_runtime
from keras_pscaps.errors import import_extra
from keras_pscaps.serving.job import Job, Served
from keras_pscaps.serving.metadata import RECORD, metadata

_OPSET = 18
_FEATURE = "An ONNX export"

is_export = has_record


def write(job: Job, path: Path) -> None:
    path.write_bytes(_converted(job.only_function()))


def describe(job: Job, path: Path) -> None:
    graph, extra = path.read_bytes(), import_extra("onnx", "onnx", _FEATURE).ModelProto()
    plain, record = metadata(job, "onnx", graph, _converted)
    for key, value in ({k: json.dumps(v) for k, v in plain.items()} | {RECORD: record}).items():
        extra.metadata_props.add(key=key, value=value)
    # Protobuf merges messages that follow each other, so the graph's bytes stay as they are.
    path.write_bytes(graph + extra.SerializeToString())


def load(path: Path) -> Served:
    return onnx_runtime(path.read_bytes())


def _converted(function: Any) -> bytes:
    convert = import_extra("tf2onnx.convert", "onnx", _FEATURE)
    graph, _ = convert.from_function(function, function.input_signature, _OPSET)
    return graph.SerializeToString()
