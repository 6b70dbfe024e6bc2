"""`export`: writes a model for serving."""

from pathlib import Path

import keras

from keras_pscaps.backends import require_tensorflow_backend
from keras_pscaps.data.readers.common import ReadOptions
from keras_pscaps.errors import InputError, check_choice
from keras_pscaps.files import PathLike, atomic_path
from keras_pscaps.models.info import has_fixed_size, model_info
from keras_pscaps.models.parts import check_model
from keras_pscaps.serving.folding import fold_batch_norm

FORMATS = ("saved_model", "litert")


def export(
    model: keras.Model,
    path: PathLike,
    format: str = "saved_model",
    image_size: int | tuple[int, int] | None = None,
    overwrite: bool = True,
) -> Path:
    """Writes a float32 artefact with batch norm folded in. Running it needs none of this package.

    Args:
        model: The model, which is left unchanged.
        path: The SavedModel's folder, or the `.tflite` file.
        format: `"saved_model"`, with the endpoints `serve`, `explain` and `classify_bytes`, and
            for a detector `detect` and `detect_bytes`; or `"litert"`, with `serve` alone.
        image_size: LiteRT's one image size, a side or (height, width). Defaults to the training
            size.
        overwrite: Replace an earlier export. Anything else at `path` is never replaced.
    """
    check_choice("format", format, FORMATS)
    require_tensorflow_backend("Export")
    check_model(model)
    path = Path(path).expanduser()
    if image_size is not None and (format != "litert" or has_fixed_size(model)):
        raise InputError("`image_size` is for LiteRT exports of models that take any size.")
    _check_target(path, format, overwrite)
    folded = fold_batch_norm(model)
    with atomic_path(path) as draft:
        if format == "litert":
            size = ReadOptions.checked(image_size, None, False).size
            draft.write_bytes(_to_litert(folded, size or model_info(model)["input_shape"][:2]))
        else:
            _save_saved_model(folded, draft)
    return path


def _check_target(path: Path, format: str, overwrite: bool) -> None:
    if not path.exists() or (format != "litert" and path.is_dir() and not any(path.iterdir())):
        return
    if format == "litert":
        replaceable = path.is_file() and path.read_bytes()[4:8] == b"TFL3"
    else:
        parts = {"saved_model.pb", "fingerprint.pb", "variables", "assets", ".DS_Store"}
        replaceable = (path / "saved_model.pb").exists() and {
            p.name for p in path.iterdir()
        } <= parts
    if not replaceable:
        raise InputError(f"{path} exists and is not just an earlier export. Choose a new path.")
    if not overwrite:
        raise InputError(f"{path} holds an earlier export. Choose a new path, or pass --overwrite.")


def _save_saved_model(model: keras.Model, path: Path) -> None:
    import tensorflow as tf

    from keras_pscaps.serving.endpoints import build_endpoints

    module, endpoints = tf.Module(), build_endpoints(model)
    for name, endpoint in endpoints.items():
        setattr(module, name, endpoint)
    tf.saved_model.save(module, str(path), {"serving_default": endpoints["serve"], **endpoints})


def _to_litert(model: keras.Model, size: tuple[int, int]) -> bytes:
    import tensorflow as tf

    from keras_pscaps.serving.endpoints import frozen_function

    spec = tf.TensorSpec((None, *size, model.inputs[0].shape[-1]), tf.float32, name="images")
    module = tf.Module()
    module.serve = frozen_function(model, lambda x: {"scores": model(x, training=False)}, spec)
    concrete = module.serve.get_concrete_function()
    return tf.lite.TFLiteConverter.from_concrete_functions([concrete], module).convert()
