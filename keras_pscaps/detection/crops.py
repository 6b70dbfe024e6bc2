"""Crops on disk: a folder for each class, and in each file a note of where it was cut from."""

import json
import os
import re
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path

from PIL import Image, PngImagePlugin

from keras_pscaps.data.clips.sources import is_address
from keras_pscaps.detection.detections import Detections
from keras_pscaps.files import PathLike, atomic_path, plain_stem, unused_path

_KEY = "keras_pscaps"
# File systems allow 255 bytes, and a shortened name gets a checksum.
_MOST_BYTES = 200
_NOT_IN_A_NAME = r'[\x00-\x1f\x7f<>:"/\\|?*]'
_SPECIAL_START = r"^(?:[. ]|(?=_not$|(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)).)"


@dataclass(frozen=True)
class CropOrigin:
    """`box` is in the upright photo's pixels. `name` is what the detector took the object for."""

    photo: str | None
    box: tuple[float, float, float, float]
    name: str
    score: float
    frame: int | None


def crop_origin(path: PathLike) -> CropOrigin | None:
    """Where a crop came from, or None for any other file."""
    try:
        with Image.open(path, formats=["PNG"]) as image:
            note = json.loads(image.info[_KEY])
        left, top, right, bottom = map(float, note["box"])
        box = left, top, right, bottom
        return CropOrigin(note["photo"], box, note["name"], note["score"], note["frame"])
    except (OSError, KeyError, TypeError, ValueError, Image.DecompressionBombError):
        return None


def save_crops(found: Detections, folder: PathLike) -> list[Path]:
    """Saves each object as a PNG in its class's folder. No file is ever replaced."""
    photo = found.file
    if photo and not is_address(photo) and os.path.exists(photo):
        photo = os.path.abspath(photo)
    paths = []
    for number, (crop, one) in enumerate(
        zip(found.crops(), found.to_json()["objects"], strict=True), 1
    ):
        origin = CropOrigin(photo, one["box"], one["name"], one["score"], found.frame)
        note = PngImagePlugin.PngInfo()
        note.add_text(_KEY, json.dumps(asdict(origin)))
        name = f"{output_stem(found.file, found.frame)}_{number}.png"
        paths.append(unused_path(Path(folder, class_folder(origin.name), name)))
        with atomic_path(paths[-1]) as draft:
            crop.save(draft, "PNG", pnginfo=note)
    return paths


def class_folder(name: str) -> str:
    """The class's own name, but for characters that a folder cannot have, which become %2F."""
    unsafe = re.compile(f"{_NOT_IN_A_NAME}|{_SPECIAL_START}|[. ]$", re.IGNORECASE)
    folder = unsafe.sub(lambda match: f"%{ord(match[0]):02X}", name)
    short = folder.encode(errors="replace")[:_MOST_BYTES].decode(errors="ignore")
    return folder if short and short == folder else f"{short}~{zlib.crc32(ascii(name).encode()):x}"


def output_stem(file: str | None, frame: int | None = None) -> str:
    """The start of a name for what is made from a photo, whatever that photo is called."""
    stem = plain_stem(Path(file or "").stem)
    return stem if frame is None else f"{stem}_{frame:06d}"
