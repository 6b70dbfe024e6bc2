"""A LiteRT file for one image size, in float32 or int8."""

import json
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_pscaps.detection.exports import has_record, litert_runtime
from keras_pscaps.serving.formats.new_axes import new_axes_apart
from keras_pscaps.serving.job import Job, Served
from keras_pscaps.serving.metadata import RECORD, metadata

is_export = has_record


def write(job: Job, path: Path) -> None:
    path.write_bytes(_converted(job.only_function(), job.int8))


def describe(job: Job, path: Path) -> None:
    plain, record = metadata(job, "litert", path.read_bytes(), partial(_converted, int8=job.int8))
    # LiteRT's own tools attach files in the same way.
    with zipfile.ZipFile(path, "a") as attached:
        attached.writestr("metadata.json", json.dumps(plain, indent=2))
        attached.writestr(f"{RECORD}.json", record)


def load(path: Path) -> Served:
    return litert_runtime(path.read_bytes())


def _converted(function: Any, int8: bool) -> bytes:
    module = tf.Module()
    module.function = function
    with new_axes_apart():
        concrete = function.get_concrete_function()
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete], module)
    if int8:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        # Otherwise a sigmoid's range of 0 to 1 is forced on the boxes that are joined to it.
        converter._experimental_qdq_conversion_mode = "STATIC"
    return converter.convert()
