"""An ONNX file, converted from the TensorFlow graph."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from keras_pscaps.detection.exports import has_record, onnx_runtime
from keras_pscaps.errors import import_extra
from keras_pscaps.serving.job import Job, Served
from keras_pscaps.serving.metadata import RECORD, metadata

_OPSET = 18
_FEATURE = "An ONNX export"
_PASSES_THAT_PAY = ("optimize_transpose", "fold_constants", "merge_duplication", "remove_identity")

is_export = has_record


def write(job: Job, path: Path) -> None:
    with _fewer_passes() if job.search and not job.size else nullcontext():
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


@contextmanager
def _fewer_passes() -> Iterator[None]:
    """On nested loops each pass takes seconds, and ONNX Runtime makes the others itself."""
    optimizer = import_extra("tf2onnx.optimizer", "onnx", _FEATURE)
    every = optimizer._optimizers
    optimizer._optimizers = {name: every[name] for name in every if name in _PASSES_THAT_PAY}
    try:
        yield
    finally:
        optimizer._optimizers = every


def _converted(function: Any) -> bytes:
    convert = import_extra("tf2onnx.convert", "onnx", _FEATURE)
    from keras_pscaps.serving.formats.onnx_rewrites import hard_sigmoids, pixel_normalizations

    graph, _ = convert.from_function(
        function,
        function.input_signature,
        _OPSET,
        custom_rewriter=[hard_sigmoids, pixel_normalizations],
    )
    return graph.SerializeToString()
