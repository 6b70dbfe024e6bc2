"""Copies of photos for other people and other tools, without where and when they were taken."""

import io
import re
from pathlib import Path

from PIL import ExifTags, Image

from keras_pscaps.data.decode import whole_size
from keras_pscaps.detection.detections import Detections

_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_JPEG_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_METADATA_MARKERS = (*range(0xE0, 0xF0), 0xFE)
# These are kept as metadata, but change the colours.
_NEEDED_METADATA = (b"JFIF\0", b"ICC_PROFILE\0", b"Adobe")
_LOSSY_SUFFIXES = (".heic", ".heif", ".avif")


def photo_without_metadata(finds: Detections) -> tuple[bytes, str]:
    """A file's content and its extension. A JPEG keeps its compressed pixels as they are."""
    file = Path(finds.file or "")
    if finds.frame is None and file.is_file() and _is_jpeg(file):
        suffix = file.suffix if file.suffix.lower() in (".jpg", ".jpeg") else ".jpg"
        return _bare_jpeg(file.read_bytes(), whole_size(file)[1]), suffix
    image, buffer = finds.image.copy(), io.BytesIO()
    image.info = {}
    if file.suffix.lower() in _LOSSY_SUFFIXES:
        image.save(buffer, "JPEG", quality=95)
        return buffer.getvalue(), ".jpg"
    image.save(buffer, "PNG", compress_level=3)
    return buffer.getvalue(), ".png"


def _is_jpeg(file: Path) -> bool:
    with file.open("rb") as opened:
        return opened.read(2) == _JPEG_START


def _bare_jpeg(content: bytes, orientation: int) -> bytes:
    """Phones append previews and clips with positions of their own, so it ends with the picture."""
    parts, place = [_JPEG_START], len(_JPEG_START)
    if orientation > 1:
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        parts.append(b"\xff\xe1" + (len(exif.tobytes()) + 2).to_bytes(2) + exif.tobytes())
    while (marker := _JPEG_MARKER.search(content, place)) and marker[0] != _JPEG_END:
        start, body = marker.start(), marker.end() + 2
        end = marker.end() + int.from_bytes(content[marker.end() : body])
        is_metadata = marker[0][1] in _METADATA_MARKERS
        is_kept = not is_metadata or content.startswith(_NEEDED_METADATA, body)
        parts.append(content[place : end if is_kept else start])
        place = end
    return b"".join([*parts, content[place : marker.start() if marker else None], _JPEG_END])
