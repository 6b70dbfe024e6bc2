"""YOLO11n with a lean OpenCV client. It runs in the peers' environment.

Its weights are random, which takes the same time, and leaves suppression nothing to do.
"""

import contextlib
import tempfile
from collections.abc import Callable
from types import SimpleNamespace

import cv2
import numpy as np
from onnxruntime import InferenceSession, quantization
from ultralytics import YOLO
from ultralytics.nn.tasks import DetectionModel

from benchmarking import Referee

_SIDE, _STRIDE = 640, 32
_THRESHOLD = 0.25


def _pixels(file: str) -> tuple[np.ndarray, float]:
    """The input is only as large as this photo needs."""
    photo = np.asarray(cv2.imread(file))
    factor = _SIDE / max(photo.shape[:2])
    photo = cv2.resize(photo, None, fx=factor, fy=factor)
    below, right = (-side % _STRIDE for side in photo.shape[:2])
    photo = cv2.copyMakeBorder(photo, 0, below, 0, right, cv2.BORDER_CONSTANT, value=(114,) * 3)
    return cv2.dnn.blobFromImage(photo, 1 / 255, swapRB=True), factor


def _network(
    example: np.ndarray, classes: int, int8: bool, runtime: str
) -> Callable[[np.ndarray], np.ndarray]:
    yolo = YOLO("yolo11n.yaml")
    network = DetectionModel("yolo11n.yaml", nc=classes, verbose=False)
    network.args, network.task = yolo.model.args, "detect"
    yolo.model = network
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        path = yolo.export(format="onnx", imgsz=example.shape[2:])
        if int8:
            inputs = iter([{"images": example}, None])
            reader, whole = SimpleNamespace(get_next=inputs.__next__), quantization.QuantType
            quantization.quantize_static(
                path, path := "int8.onnx", reader, activation_type=whole.QUInt8
            )
        if runtime == "openvino":
            from openvino import Core

            exact = {"INFERENCE_PRECISION_HINT": "f32"}
            compiled = Core().compile_model(path, "CPU", exact)
            return lambda pixels: compiled(pixels)[0][0]
        session = InferenceSession(path)
    return lambda pixels: session.run(None, {"images": pixels})[0][0]


def photos(referee: Referee, files: list[str], classes: int, int8: bool, runtime: str) -> None:
    shapes = {(pixels := _pixels(file)[0]).shape: pixels for file in files}
    networks = {shape: _network(x, classes, int8, runtime) for shape, x in shapes.items()}

    def detect(file: str) -> np.ndarray:
        pixels, factor = _pixels(file)
        rows = networks[pixels.shape](pixels)
        rows = rows[:, rows[4:].max(axis=0) >= _THRESHOLD].T
        kept = cv2.dnn.NMSBoxes(rows[:, :4].tolist(), rows[:, 4:].max(axis=1), _THRESHOLD, 0.7)
        return rows[list(kept)] / factor

    referee.repeat(lambda: [detect(file) for file in files], len(files))
