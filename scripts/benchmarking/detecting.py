"""Our detector, from a photo's file to its boxes."""

import itertools
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

import keras_pscaps as kp
from benchmarking import Referee
from keras_pscaps.evaluation.detection import Scorecard

_LARGE_PHOTO = (6000, 4000)
_TILE = 1000


def _client(model: Any, data: Any, form: str, int8: bool) -> Callable[[str], kp.Detections]:
    """The serving guide's client, but on OpenCV as YOLO's is. Pillow scales a photo more slowly."""
    from ai_edge_litert.interpreter import Interpreter
    from onnxruntime import InferenceSession

    from keras_pscaps.detection.search import Search

    info = kp.model_info(model)
    search = Search.of(info, sizes=(1, 1))
    search, size = search.shrunk(data.split(data.scored_split)[0].size)
    with tempfile.TemporaryDirectory() as folder:
        options = {"data": data, "int8": int8, "scale": search.scale, "sizes": search.sizes}
        content = kp.export(model, Path(folder) / "model", form, size, **options).read_bytes()
    if form == "litert":
        run = Interpreter(model_content=content, num_threads=os.cpu_count()).get_signature_runner()
    else:
        session, keys = InferenceSession(content), ["labels", "scores", "boxes", "count"]

        def run(**inputs: np.ndarray) -> dict[str, np.ndarray]:
            return dict(zip(keys, session.run(keys, inputs), strict=True))

    def detect(file: str) -> kp.Detections:
        photo = np.asarray(cv2.imread(file))
        factor = min(np.divide(size, photo.shape[:2]))
        scaled = cv2.resize(photo, None, fx=factor, fy=factor)
        canvas = np.full((*size, 3), 114, np.uint8)
        canvas[: scaled.shape[0], : scaled.shape[1]] = scaled
        found = run(images=cv2.cvtColor(canvas, cv2.COLOR_BGR2RGB)[None].astype("float32"))
        labels, scores, boxes = (
            found[k][0, : found["count"][0]] for k in ("labels", "scores", "boxes")
        )
        return kp.Detections(labels, scores, boxes / factor, info["class_names"], photo.shape[:2])

    return detect


def photos(referee: Referee, model: str, data: str, form: str | None, int8: bool = False) -> None:
    """`form` is the export's format, or None for the package itself. All use `--sizes 1 1`."""
    loaded = kp.load_model(model)
    boxed, detector = kp.load_dataset(data), kp.Detector(loaded)
    detect = _client(loaded, boxed, form, int8) if form else lambda f: detector(f, sizes=(1, 1))[0]
    scored = boxed.relabelled(detector.info["class_names"]).split(boxed.scored_split)
    card = Scorecard(scored, [detect(photo.file) for photo in scored])
    referee.note = f"box mAP {100 * card.figures(0)['map50']:.1f}"
    files = itertools.cycle(photo.file for photo in scored)
    referee.repeat(lambda: detect(next(files)), 1)


def large_photo(referee: Referee, model: str, files: list[str], apart: bool) -> None:
    """A mosaic of 24 megapixels, whole or cut into separate tiles, at the trained scale."""
    detector, mosaic = kp.Detector(kp.load_model(model)), Image.new("RGB", _LARGE_PHOTO)
    width, height = Image.open(files[0]).size
    corners = itertools.product(range(0, mosaic.width, width), range(0, mosaic.height, height))
    for corner, file in zip(corners, itertools.cycle(files)):
        mosaic.paste(Image.open(file), corner)
    images = [mosaic]
    if apart:
        starts = itertools.product(*(range(0, side, _TILE) for side in mosaic.size))
        images = [mosaic.crop((x, y, x + _TILE, y + _TILE)) for x, y in starts]
    scale = detector.info["plan"]["scale"]
    referee.repeat(lambda: detector(images, scale=scale, sizes=(1, 1)), 1)
