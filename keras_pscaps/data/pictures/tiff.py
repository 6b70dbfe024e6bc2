"""The pages of a TIFF file, which tifffile decodes."""

from functools import cached_property
from typing import IO, Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from keras_pscaps.data.pictures.kinds import RAW, UnsupportedImageError
from keras_pscaps.data.pictures.page import TURNS, Bands, Page
from keras_pscaps.depth import is_opacity

_MOST_BANDS = 64
_RAW_COLOURS = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
_MODES = {
    PHOTOMETRIC.MINISWHITE: "L",
    PHOTOMETRIC.MINISBLACK: "L",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.PALETTE: "RGB",
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.YCBCR: "YCbCr",
    PHOTOMETRIC.CIELAB: "LAB",
}


class TiffPages:
    """Thumbnails, the smaller levels of a pyramid, and masks are not pages."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._tiff: Any = tifffile.TiffFile(file, name="picture.tif")
        self._name, first = name, self._tiff.pages.first
        # A raw file starts with a thumbnail, and keeps the sensor's numbers beneath it.
        if first.is_dng or any(
            p.photometric in _RAW_COLOURS for p in (first, *(first.pages or ()))
        ):
            raise UnsupportedImageError.of(name, RAW)

    @cached_property
    def _pages(self) -> list[Any]:
        every = [page.aspage() for page in self._tiff.pages]
        return [page for page in every if _is_picture(page)] or every[:1]

    def __len__(self) -> int:
        return len(self._pages)

    def __getitem__(self, number: int) -> Page:
        first = self._tiff.pages.first
        page = first if number == 0 and _is_picture(first) else self._pages[number]
        if variety := _unreadable_variety(page):
            raise UnsupportedImageError.of(self._name, f"a TIFF with {variety}")
        orientation, mode = page.tags.valueof("Orientation"), _mode(page)
        return Page(
            self._name,
            (page.imagewidth, page.imagelength),
            int(orientation) if orientation in TURNS else 1,
            is_grey=mode == "L",
            is_deep=_is_deep(page),
            read=lambda _: _bands(page, mode),
        )


def _is_picture(page: Any) -> bool:
    return not (page.is_reduced or page.is_mask)


def _is_deep(page: Any) -> bool:
    return page.bitspersample in (16, 32, 64) and page.photometric != PHOTOMETRIC.PALETTE


def _unreadable_variety(page: Any) -> str | None:
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        return f"the compression {getattr(page.compression, 'name', page.compression)}"
    if page.photometric not in _MODES or (_mode(page) == "LAB" and _is_deep(page)):
        return f"colours of the kind {getattr(page.photometric, 'name', page.photometric)}"
    if page.imagedepth > 1:
        return "a volume in one page"
    if page.samplesperpixel > _MOST_BANDS:
        return f"more than {_MOST_BANDS} bands"
    if _mode(page) == "YCbCr" and page.is_subsampled:
        return "subsampled YCbCr colours"
    return None


def _opacity_band(page: Any) -> int | None:
    first = page.samplesperpixel - len(page.extrasamples)
    stated = (first + i for i, kind in enumerate(page.extrasamples) if kind)
    return next(stated, None)


def _mode(page: Any) -> str:
    mode = _MODES[page.photometric]
    if mode == "YCbCr" and page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG):
        return "RGB"  # the JPEG decoder converts
    # GDAL and others store colour as a grey band with more bands after it.
    return "RGB" if mode == "L" and (_opacity_band(page) or page.samplesperpixel) >= 3 else mode


def _bands(page: Any, mode: str) -> Bands:
    planes, _, height, width, samples = page.shaped
    stored = page.asarray(maxworkers=1).reshape(planes, height, width, samples)
    pixels = np.moveaxis(stored, 0, -1).reshape(height, width, -1)
    colour = pixels[..., : {"L": 1, "CMYK": 4}.get(mode, 3)]
    if page.photometric == PHOTOMETRIC.PALETTE:
        palette = page.colormap.T >> 8 if page.colormap.max() > 255 else page.colormap.T
        colour = palette.astype(np.uint8)[pixels[..., 0].astype(np.intp)]
    elif not _is_deep(page) and page.bitspersample not in (1, 8):
        colour = np.rint(colour * (255 / (2 ** np.array(page.bitspersample) - 1))).astype(np.uint8)
    band = _opacity_band(page)
    # Many programs mark any fourth band as opacity.
    opacity = pixels[..., band] if band and is_opacity(pixels[..., band]) else None
    if opacity is not None and EXTRASAMPLE.ASSOCALPHA in page.extrasamples:
        share = np.maximum(opacity[..., None] / opacity.max(), 1e-6)
        colour = np.minimum(colour / share, opacity.max()).astype(colour.dtype)
    return Bands(colour, opacity, mode, page.photometric == PHOTOMETRIC.MINISWHITE)
