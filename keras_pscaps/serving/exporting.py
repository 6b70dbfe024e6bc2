"""`export`: writes a model for serving, and checks what it wrote."""

import importlib
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import keras
import numpy as np

from keras_pscaps.backends import require_tensorflow_backend
from keras_pscaps.data.readers.common import ReadOptions
from keras_pscaps.errors import InputError, check_choice
from keras_pscaps.files import PathLike, atomic_path
from keras_pscaps.models.info import has_fixed_size, info_or_defaults, model_info
from keras_pscaps.models.parts import all_layers, as_graph, can_be_copied, check_model
from keras_pscaps.models.precision import float32_copy
from keras_pscaps.models.windows import is_detector
from keras_pscaps.serving.folding import fold_batch_norm
from keras_pscaps.serving.job import Format, Job, Served

FORMATS = ("saved_model", "litert", "onnx")
_FORMAT_OF_SUFFIX = {".tflite": "litert", ".onnx": "onnx"}
# How many photos, or a classifier's small images, each purpose takes at most.
_PHOTOS = {"calibrate": 12, "compare": 4, "score": 40}
_SIDE_OF_AN_UNKNOWN_PHOTO = 1024
_IMAGES = {"calibrate": 200, "compare": 20, "score": 1000}

# Takes the running export, its path and the model, and says what it saw.
Check: TypeAlias = Callable[[Served, Path, keras.Model], str]


def export(
    model: keras.Model,
    path: PathLike,
    format: str | None = None,
    image_size: int | tuple[int, int] | None = None,
    overwrite: bool = True,
    *,
    data: Any = None,
    int8: bool = False,
    threshold: float | None = None,
    scale: float | None = None,
    sizes: Sequence[float] | None = None,
    verbose: bool = True,
) -> Path:
    """Writes an artefact that runs without this package, with batch norm folded in.

    The export is first run and compared with the model, and one that disagrees is not written.

    Args:
        model: The model, which is left unchanged.
        path: The SavedModel's folder, or the `.tflite` or `.onnx` file.
        format: `"saved_model"`, with the endpoints `serve`, `explain` and `classify_bytes`, and
            for a detector `detect` and `detect_bytes`. Or `"litert"` or `"onnx"`, which give a
            detector's objects or a classifier's scores. By default the path's ending decides.
        image_size: The one image size of a LiteRT or ONNX file, as a side or (height, width).
            Without it, ONNX takes any size, and LiteRT takes one that suits the training images.
        overwrite: Replace an earlier export from this package. Nothing else is ever replaced.
        data: What to check and calibrate on: a result of `load_dataset`, or for a detector any
            photos that `detect` takes.
        int8: For LiteRT, compute the convolutions in 8 bits. It needs `data`.
        threshold: For a detector, as in `detect`. It is fixed in the export's graph.
        scale: Likewise.
        sizes: Likewise.
        verbose: Print what the check saw on standard error.
    """
    path = Path(path).expanduser()
    format = format or _FORMAT_OF_SUFFIX.get(path.suffix.lower(), "saved_model")
    check_choice("format", format, FORMATS)
    require_tensorflow_backend("Export")
    check_model(model)
    if image_size is not None and (format == "saved_model" or has_fixed_size(model)):
        raise InputError(
            "`image_size` is for LiteRT and ONNX exports of models that take any size."
        )
    if int8 and format != "litert":
        raise InputError("--int8 (`int8`) is for LiteRT. Export a .tflite file, or leave it out.")
    if int8 and data is None:
        raise InputError("int8 measures its ranges on real images. Give some with --data (`data`).")
    from keras_pscaps.serving.checking import exact_arithmetic

    writer: Format = importlib.import_module(f"keras_pscaps.serving.formats.{format}")
    _check_target(path, writer, overwrite, is_folder=format == "saved_model")
    options = {"threshold": threshold, "scale": scale, "sizes": sizes}
    options = {name: np.array(x).tolist() for name, x in options.items() if x is not None}
    size = ReadOptions.checked(image_size, None, False).size
    prepared = fold_batch_norm(model) if can_be_copied(model) else as_graph(model)
    job = Job(prepared, size=size, options=options)
    check: Check | None
    if is_detector(prepared):
        job, check = _for_detector(job, format, data, int8)
    elif options:
        raise InputError(f"--{min(options)} (`{min(options)}`) is for a trained detector.")
    else:
        job, check = _for_classifier(job, format, data, int8)
    is_mixed = any(layer.dtype_policy.name != "float32" for layer in all_layers(model))
    if is_mixed and can_be_copied(model):
        model = float32_copy(model)
    with atomic_path(path) as draft:
        writer.write(job, draft)
        writer.describe(job, draft)
        with exact_arithmetic():
            verdict = check and check(writer.load(draft), draft, model)
    if verdict and verbose:
        print(verdict, file=sys.stderr)
    return path


def _for_detector(job: Job, format: str, data: Any, int8: bool) -> tuple[Job, Check]:
    from keras_pscaps.detection.detector import Detector
    from keras_pscaps.detection.search import Search
    from keras_pscaps.serving import checking
    from keras_pscaps.serving.samples import photo_samples

    info = model_info(job.model)
    search, size, plan = Search.of(info, **job.options), job.size, info.get("plan")
    if format == "litert" and size is None and plan:
        side = plan.get("photo_side") or _SIDE_OF_AN_UNKNOWN_PHOTO
        search, size = search.shrunk(plan.get("photo_size") or (side, side))
    elif format == "litert" and size is None:
        size = info["input_shape"][:2]
    if data is None:
        data = np.full((*(size or info["input_shape"][:2]), 1), 128, np.uint8)
    samples = photo_samples(job.model, data, size, _PHOTOS["score" if int8 else "compare"])
    job = replace(job, search=search, size=size)
    if int8 and size:
        factor = min(1, max(search.needed_scales(size[::-1])))
        searched = round(size[0] * factor), round(size[1] * factor)
        trained = photo_samples(job.model, data, searched, _PHOTOS["calibrate"], training=True)
        job = _in_int8(job, [sample.pixels for sample in trained])

    def check(served: Served, draft: Path, model: keras.Model) -> str:
        def found_by(detector: Detector, most: int | None = None) -> list[Any]:
            return [detector.find(s.pixels.astype(np.uint8), search) for s in samples[:most]]

        def found_in(inputs: Iterable[np.ndarray]) -> list[Any]:
            return [checking.served_finds(served, *x) for x in zip(inputs, expected, strict=True)]

        expected, limits = found_by(Detector(model)), (search.threshold, int8)
        found = found_in(sample.pixels for sample in samples)
        checking.check_finds(expected, found, *limits)
        if format == "saved_model":
            from_files = found_in(sample.as_file() for sample in samples)
            checking.check_finds(expected, from_files, *limits, "`detect_bytes`")
        else:
            opened = found_by(Detector(draft), _PHOTOS["compare"])
            checking.check_finds(expected[: len(opened)], opened, *limits, "`Detector` on the file")
        if int8:
            return checking.cost_in_map(samples, expected, found)
        return checking.agreement(expected, found)

    return job, check


def _for_classifier(job: Job, format: str, data: Any, int8: bool) -> tuple[Job, Check | None]:
    *own_size, channels = job.model.inputs[0].shape[1:]
    if format == "litert" and job.size is None:
        size = own_size if has_fixed_size(job.model) else model_info(job.model)["input_shape"]
        job = replace(job, size=(size[0], size[1]))
    if format == "litert" and not int8:
        return job, None
    from keras_pscaps.serving.checking import check_classifier
    from keras_pscaps.serving.samples import image_samples

    trained = info_or_defaults(job.model).get("input_shape", [side or 64 for side in own_size])
    size = job.size or (trained[0], trained[1])
    if data is None:
        noise = np.random.default_rng(0).integers(256, size=(2, *size, channels))
        images, labels = noise.astype("float32"), None
    else:
        images, labels = image_samples(
            job.model, data, size, _IMAGES["score" if int8 else "compare"]
        )
    if int8:
        calibration, _ = image_samples(job.model, data, size, _IMAGES["calibrate"], True)
        job = _in_int8(job, [calibration])
    are_levels = np.array_equal(images, images.astype(np.uint8))
    as_files = format == "saved_model" and channels in (1, 3) and are_levels
    return job, lambda run, _, model: check_classifier(run, model, images, labels, int8, as_files)


def _in_int8(job: Job, images: Sequence[np.ndarray]) -> Job:
    from keras_pscaps.serving.quantising import quantised

    return replace(job, model=quantised(job.model, images), int8=True)


def _check_target(path: Path, writer: Format, overwrite: bool, is_folder: bool) -> None:
    if not path.exists() or (is_folder and path.is_dir() and not any(path.iterdir())):
        return
    if not writer.is_export(path):
        raise InputError(
            f"{path} exists and is not just an export from this package, so it is never replaced. "
            "Choose a new path."
        )
    if not overwrite:
        raise InputError(
            f"{path} holds an earlier export. Choose a new path, or pass --overwrite "
            "(`overwrite=True`)."
        )
