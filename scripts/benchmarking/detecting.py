"""Our detector, from a photo's file to its boxes."""

import math
import tempfile
from pathlib import Path

from PIL import Image

import keras_pscaps as kp
from benchmarking import Referee

_JPEG_QUALITY = 90


def photos(referee: Referee, model: str, data: str, files: list[str]) -> None:
    """One photo a call, so that no decoding overlaps the network's work, as none does for YOLO."""
    detector = kp.Detector(model)
    referee.note = f"box mAP {100 * detector.evaluate(data)['map50']:.1f}"
    referee.repeat(lambda: [detector(file) for file in files], len(files))


def resized_photo(referee: Referee, model: str, files: list[str], megapixels: float) -> None:
    detector = kp.Detector(model)
    with tempfile.TemporaryDirectory() as folder:
        copies = [Path(folder, f"{number}.jpg") for number in range(len(files))]
        for file, copy in zip(files, copies, strict=True):
            photo = Image.open(file).convert("RGB")
            factor = math.sqrt(1e6 * megapixels / math.prod(photo.size))
            size = round(photo.width * factor), round(photo.height * factor)
            photo.resize(size).save(copy, quality=_JPEG_QUALITY)
        referee.note = f"{sum(map(len, detector(copies)))} finds"
        referee.repeat(lambda: [detector(copy) for copy in copies], len(copies))
