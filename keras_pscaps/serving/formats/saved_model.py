"""TensorFlow's SavedModel, with several endpoints."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from keras_pscaps.errors import InputError
from keras_pscaps.serving.endpoints import ENDPOINTS, build_endpoints
from keras_pscaps.serving.job import Job, Served

_FILES = {
    "saved_model.pb",
    "fingerprint.pb",
    "variables/variables.index",
    "variables/variables.data-00000-of-00001",
}
_TENSORFLOWS_SIGNATURES = {"serving_default", "__saved_model_init_op"}


def is_export(path: Path) -> bool:
    """Its endpoints tell, since another program's SavedModel has the same files."""
    if not (path / "saved_model.pb").is_file():
        return False
    files = (file for file in path.rglob("*") if not file.is_dir() and file.name != ".DS_Store")
    if any(file.relative_to(path).as_posix() not in _FILES for file in files):
        return False
    with suppress(DecodeError, ValueError):
        (graph,) = SavedModel.FromString((path / "saved_model.pb").read_bytes()).meta_graphs
        signatures = dict(graph.signature_def)
        is_explained = "explain" in signatures and "probam" in signatures["explain"].outputs
        return is_explained and signatures.keys() <= {*ENDPOINTS, *_TENSORFLOWS_SIGNATURES}
    return False


def write(job: Job, path: Path) -> None:
    module, endpoints = tf.Module(), build_endpoints(job.model, job.search)
    for name, endpoint in endpoints.items():
        setattr(module, name, endpoint)
    tf.saved_model.save(module, str(path), {"serving_default": endpoints["serve"], **endpoints})


def describe(job: Job, path: Path) -> None:
    """Its endpoints give the class names themselves."""


def load(path: Path) -> Served:
    """Given an array of files' contents in place of pixels, it calls the endpoint for bytes."""
    signatures = tf.saved_model.load(str(path)).signatures
    names = ("detect", "detect_bytes") if "detect" in signatures else ("serve", "classify_bytes")

    def run(images: np.ndarray) -> dict[str, np.ndarray]:
        are_files = images.dtype == object
        given = {"encoded" if are_files else "images": tf.constant(images)}
        try:
            return {k: v.numpy() for k, v in signatures[names[are_files]](**given).items()}
        except tf.errors.InvalidArgumentError as error:
            if "too large to search" not in error.message:
                raise
            raise InputError(
                "The export refuses one of these photos as too large, since it has no tiles. Give "
                "a smaller --scale (`scale`), or check it on smaller photos with --data (`data`)."
            ) from error

    return run
