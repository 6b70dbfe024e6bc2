"""YOLO11n under ONNX Runtime, with a lean OpenCV client. It runs in the peers' environment.

Its weights are random, which takes the same time, and leaves suppression nothing to do.
"""

import contextlib
import itertools
import tempfile

import cv2
import numpy as np
from onnxruntime import InferenceSession
from ultralytics import YOLO
from ultralytics.nn.tasks import DetectionModel

from benchmarking import Referee

_SIDE = 640
_THRESHOLD = 0.25


def photos(referee: Referee, files: list[str], classes: int, square: bool) -> None:
    """Unless `square`, as it is by default, the input is only as large as these photos need."""
    first = np.shape(np.asarray(cv2.imread(files[0])))[:2]
    size = [
        _SIDE if square else 32 * int(np.ceil(_SIDE * side / max(first) / 32)) for side in first
    ]
    yolo = YOLO("yolo11n.yaml")
    network = DetectionModel("yolo11n.yaml", nc=classes, verbose=False)
    network.args, network.task = yolo.model.args, "detect"
    yolo.model = network
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        session = InferenceSession(yolo.export(format="onnx", imgsz=size))

    def detect(file: str) -> np.ndarray:
        photo = np.asarray(cv2.imread(file))
        factor = _SIDE / max(photo.shape[:2])
        photo = cv2.resize(photo, None, fx=factor, fy=factor)
        canvas = np.full((*size, 3), 114, np.uint8)
        canvas[: photo.shape[0], : photo.shape[1]] = photo
        pixels = cv2.dnn.blobFromImage(canvas, 1 / 255, swapRB=True)
        rows = session.run(None, {"images": pixels})[0][0]
        rows = rows[:, rows[4:].max(axis=0) >= _THRESHOLD].T
        kept = cv2.dnn.NMSBoxes(rows[:, :4], rows[:, 4:].max(axis=1), _THRESHOLD, 0.7)
        return rows[list(kept)] / factor

    cycle = itertools.cycle(files)
    referee.repeat(lambda: detect(next(cycle)), 1)
