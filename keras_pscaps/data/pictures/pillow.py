"""The pages of every format but TIFF, which Pillow decodes."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import IO, Any

import numpy as np
from PIL import Image, JpegImagePlugin, PngImagePlugin

from keras_pscaps.data.pictures.kinds import UnsupportedImageError
from keras_pscaps.data.pictures.page import TURNS, Bands, Page

_GREY_MODES = ("1", "L", "LA", "La", "I", "F")
ORIENTATION_TAG = 0x0112
# The further pictures of a phone's JPEG or HEIC are depth maps and the like.
_ANIMATED_FORMATS = ("GIF", "WEBP", "PNG", "AVIF")
_DEEPEST_PPM = 2**16 - 1

# Scanners and editors embed colour profiles past Pillow's limit for one chunk. Its limit for all
# the text together still holds.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)


class PillowPages:
    """The frames of an animation are its pages."""

    def __init__(self, file: IO[bytes], name: str, format: str) -> None:
        self._file, self._name = file, name
        self._image: Any = _opened(file, name, format)
        if format == "PNG":
            _read_late_metadata(self._image, file)

    def __len__(self) -> int:
        return self._image.n_frames if self._image.format in _ANIMATED_FORMATS else 1

    def __getitem__(self, number: int) -> Page:
        image, file = self._image, self._file
        if image.format in _ANIMATED_FORMATS or number:
            image.seek(number)
        page = image_page(image, self._name)
        tile: Any = image.tile[0] if image.tile else ("", None, 0, ())
        codec, _, start, layout = tile
        if isinstance(image, JpegImagePlugin.JpegImageFile):
            return replace(page, read=partial(_drafted, image))
        # Pillow keeps only the high byte of 16-bit colour, which is nearly black with 12 bits.
        if image.format == "PNG" and ";16" in str(layout) and not number:
            is_grey = "RGB" not in str(layout)
            return replace(page, is_grey=is_grey, is_deep=True, read=lambda _: _deep_png(file))
        if codec == "ppm" and layout == ("RGB", _DEEPEST_PPM):
            return replace(page, is_deep=True, read=lambda _: _deep_ppm(file, start, image.size))
        if codec.startswith("ppm") and image.mode == "I" and layout[1] != _DEEPEST_PPM:
            # The file states its white, and Pillow has stretched that to 16 bits.
            return replace(page, is_deep=False, read=lambda _: _high_bytes(image))
        return page


def image_page(image: Image.Image, name: str) -> Page:
    is_deep = image.mode.startswith(("I", "F"))

    def read(_: int) -> Image.Image | Bands:
        image.load()
        return Bands.of(_numbers(image)) if is_deep else image

    is_grey = image.mode.split(";")[0] in _GREY_MODES
    return Page(name, image.size, _orientation(image), is_grey, is_deep, read)


def _opened(file: IO[bytes], name: str, format: str) -> Image.Image:
    if format == "HEIF":
        from pillow_heif import HeifImageFile

        return HeifImageFile(file)
    if format != "JPEG":
        return Image.open(file, formats=[format])
    try:
        return JpegImagePlugin.JpegImageFile(file)
    except SyntaxError as error:
        if "cannot handle" in str(error):
            variety = str(error).removeprefix("cannot handle ")
            raise UnsupportedImageError.of(name, f"a JPEG with {variety}") from error
        raise


def _orientation(image: Image.Image) -> int:
    """From EXIF, or else from XMP. Metadata that cannot be read counts as upright."""
    # Pillow's TIFF reader turns the image itself.
    if image.format != "TIFF":
        with suppress(Exception):
            # Not the PNG reader's own method, which decodes the whole image to look for more.
            orientation = Image.Image.getexif(image)[ORIENTATION_TAG]
            return orientation if orientation in TURNS else 1
    return 1


def _read_late_metadata(image: Image.Image, file: IO[bytes]) -> None:
    """Pillow reads what follows a PNG's pixels only when it decodes them."""
    stream: Any = PngImagePlugin.PngStream(file)
    is_late = False
    for kind, start, length in _chunks(file):
        is_late = is_late or kind == b"IDAT"
        if is_late and kind in (b"eXIf", b"iTXt", b"tEXt", b"zTXt"):
            with suppress(Exception):
                stream.call(kind, start, length)
    image.info = stream.im_info | image.info


def _chunks(file: IO[bytes]) -> Iterator[tuple[bytes, int, int]]:
    place = file.seek(8)
    while len(header := file.read(8)) == 8 and header[4:] != b"IEND":
        length, kind = struct.unpack(">I4s", header)
        yield kind, place + 8, length
        place = file.seek(place + length + 12)


def _drafted(image: Image.Image, reduction: int) -> Image.Image:
    """A JPEG decodes several times as fast at a half, a quarter or an eighth of its size."""
    width, height = image.size
    drafted = image.draft(None, (max(1, width // reduction), max(1, height // reduction)))
    image.load()
    # The last row and column may stand for a mere sliver of the photo.
    whole = tuple(map(round, drafted[1])) if drafted else (0, 0, *image.size)
    return image if whole[2:] == image.size else image.crop(whole)  # type: ignore[arg-type]


def _numbers(image: Image.Image) -> np.ndarray:
    pixels = np.asarray(image)
    is_16_bit = image.mode == "I" and pixels.min() >= 0 and pixels.max() < 2**16
    return pixels.astype(np.uint16) if is_16_bit else pixels


def _high_bytes(image: Image.Image) -> Image.Image:
    return Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8))


def _deep_png(file: IO[bytes]) -> Bands:
    from imagecodecs import png_decode

    file.seek(0)
    return Bands.of(png_decode(file.read()))


def _deep_ppm(file: IO[bytes], start: int, size: tuple[int, int]) -> Bands:
    file.seek(start)
    return Bands.of(np.frombuffer(file.read(6 * size[0] * size[1]), ">u2").reshape(*size[::-1], 3))
