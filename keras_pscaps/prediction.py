"""Naming, locating and explaining the objects in image files."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import keras
import numpy as np

from keras_pscaps.data.decode import UnreadableImageError, cover, open_image, rescale
from keras_pscaps.data.readers.image_files import find_files, report_unreadable
from keras_pscaps.errors import InputError
from keras_pscaps.explain.locating import Detection, detect, names_and_threshold
from keras_pscaps.explain.maps import map_runner
from keras_pscaps.files import PathLike, unused_path
from keras_pscaps.inference import Runner
from keras_pscaps.models.info import has_fixed_size, model_info
from keras_pscaps.reporting.drawing import Panel, overlay, save_sheet, tint
from keras_pscaps.reporting.sheets import heatmap_name, save_dimension_sheet, top_classes

# The network needs about 400 bytes a pixel.
MAX_SCALED_PIXELS = 16_000_000
_MOST_CLASSES_DRAWN = 10
_PIXELS_PER_BATCH = 64 * 32 * 32
_PICTURE_SIDE = 900


@dataclass(frozen=True)
class Prediction:
    """One file's result: the classes present, best first, and the score of every class."""

    file: str
    classes: list[Detection]
    scores: dict[str, float]


@dataclass(frozen=True)
class _Photo:
    file: str
    pixels: np.ndarray
    original_size: tuple[int, int]
    white: float | None


def predict_files(
    model: keras.Model,
    paths: PathLike | Iterable[PathLike],
    *,
    threshold: float | None = None,
    scale: float | None = None,
    locate: bool = False,
    skip_corrupt: bool = False,
) -> list[Prediction]:
    """Names the classes in image files, or in every image under a folder.

    Args:
        model: A model from `build_model` or `load_model`.
        paths: Files and folders.
        threshold: The score from which a class is present. Defaults to the model's own.
        scale: A factor on each image's size. By default the shorter side is scaled to the
            training size, and a detector scales as it was trained to. The
            aspect ratio is always kept.
        locate: Give each class a point and a box, in the upright file's own pixels.
        skip_corrupt: Leave out unreadable files, with a warning, instead of stopping.
    """
    names, threshold = names_and_threshold(model, threshold)
    runner = (
        map_runner(model, "class_maps")
        if locate
        else Runner(model, lambda images: {"scores": model(images, training=False)})
    )
    predictions = []
    for photo, found in _run(runner, _read(model, paths, scale, skip_corrupt)):
        detections = detect(found["scores"], names, threshold, found.get("class_maps"))
        classes = [_rescaled(d, photo.pixels.shape, photo.original_size) for d in detections]
        scores = dict(zip(names, found["scores"].tolist(), strict=True))
        predictions.append(Prediction(photo.file, classes, scores))
    return predictions


def explain_files(
    model: keras.Model,
    paths: PathLike | Iterable[PathLike],
    directory: PathLike,
    *,
    threshold: float | None = None,
    scale: float | None = None,
    dimensions: bool = False,
    skip_corrupt: bool = False,
) -> list[Path]:
    """Saves a picture of each image's heatmap and located classes, and returns the paths.

    No existing file is replaced. With `dimensions`, a model that has a decoder also gets a picture
    of what each capsule dimension does. The other arguments are those of `predict_files`.
    """
    names, threshold = names_and_threshold(model, threshold)
    runner, written = map_runner(model, "heatmap", "class_maps"), []
    for photo, found in _run(runner, _read(model, paths, scale, skip_corrupt)):
        stem = Path(photo.file).stem
        if dimensions:
            written.append(unused_path(Path(directory) / f"{stem}_dimensions.png"))
            save_dimension_sheet(model, photo.pixels, written[-1])
        detections = detect(found["scores"], names, threshold, found["class_maps"])
        summary = (
            f"Classes that score at least {threshold:.2f}"
            if detections
            else f"No class reaches {threshold:.2f}. Best: {top_classes(found['scores'], names, 1)}"
        )
        if len(detections) > _MOST_CLASSES_DRAWN:
            summary += f": the best {_MOST_CLASSES_DRAWN} of {len(detections):,}"
            detections = detections[:_MOST_CLASSES_DRAWN]
        image, maps, heatmap = _at_viewing_size(photo, found)
        shown = [_rescaled(d, photo.pixels.shape, image.shape) for d in detections]
        panels = [
            Panel(tint(image, maps, shown), summary, shown),
            Panel(overlay(image, heatmap), heatmap_name(model)),
        ]
        wide = image.shape[1] >= 2 * image.shape[0]
        written.append(unused_path(Path(directory) / f"{stem}_explained.png"))
        save_sheet(written[-1], panels, columns=1 if wide else 2, inches=8 if wide else 4.5)
    return written


def _read(
    model: keras.Model, paths: PathLike | Iterable[PathLike], scale: float | None, skip: bool
) -> Iterator[_Photo]:
    if scale is not None and (not 0 < scale < math.inf or has_fixed_size(model)):
        raise InputError(
            f"`scale` must be above zero, and a model of fixed size takes none. Received: {scale}"
        )
    info, problems = model_info(model), []
    shape, plan = info["input_shape"], info.get("plan")
    white = info.get("white_level")
    for file in find_files(paths):
        try:
            image = open_image(file, white)
        except UnreadableImageError as error:
            problems.append(str(error))
            report_unreadable([] if skip else problems, skip)
            continue
        factor = scale or min(shape[:2]) / min(image.size)
        if plan and not scale:
            usual_side = plan.get("photo_side", math.inf)
            factor = plan["scale"] * min(1, usual_side / math.sqrt(math.prod(image.size)))
        size = max(1, round(image.height * factor)), max(1, round(image.width * factor))
        if math.prod(size) > MAX_SCALED_PIXELS:
            raise InputError(
                f"{file} would reach the network as {size[0]}×{size[1]}, past the limit of "
                f"{MAX_SCALED_PIXELS:,} pixels. Give a smaller --scale."
            )
        pixels = cover(image, shape) if has_fixed_size(model) else rescale(image, size, shape[2])
        yield _Photo(file, pixels, (image.height, image.width), white)
    report_unreadable(problems, skip)


def _run(
    runner: Runner, photos: Iterable[_Photo]
) -> Iterator[tuple[_Photo, dict[str, np.ndarray]]]:
    """Runs neighbours of one size as a batch."""
    batch: list[_Photo] = []

    def flush() -> Iterator[tuple[_Photo, dict[str, np.ndarray]]]:
        found = runner(np.stack([photo.pixels for photo in batch])) if batch else {}
        for index, photo in enumerate(batch):
            yield photo, {key: values[index] for key, values in found.items()}
        batch.clear()

    for photo in photos:
        shape = photo.pixels.shape
        full = len(batch) * math.prod(shape[:2]) >= _PIXELS_PER_BATCH
        if batch and (full or batch[0].pixels.shape != shape):
            yield from flush()
        batch.append(photo)
    yield from flush()


def _rescaled(detection: Detection, shape: tuple[int, ...], target: tuple[int, ...]) -> Detection:
    if detection.point is None or detection.box is None:
        return detection
    factors = np.array([target[1] / shape[1], target[0] / shape[0]])
    x, y = ((np.array(detection.point) + 0.5) * factors).astype(int).tolist()
    left, top = np.floor(factors * detection.box[:2] + 1e-9).astype(int).tolist()
    right, bottom = np.ceil(factors * detection.box[2:] - 1e-9).astype(int).tolist()
    return replace(detection, point=(x, y), box=(left, top, right, bottom))


def _at_viewing_size(
    photo: _Photo, found: dict[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The photo as its owner knows it, not as the network saw it, with the maps to match."""
    factor = min(1, _PICTURE_SIDE / max(photo.original_size))
    height, width = (max(1, round(side * factor)) for side in photo.original_size)
    image = cover(open_image(photo.file, photo.white), (height, width, 3))
    maps = np.concatenate([found["class_maps"], found["heatmap"][..., None]], axis=-1)
    maps = keras.ops.convert_to_numpy(keras.ops.image.resize(maps, (height, width)))
    return image, maps[..., :-1], maps[..., -1]
