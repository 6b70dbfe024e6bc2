"""Telling a file's format by its first bytes, and saying why a file cannot be read."""

import re

from keras_pscaps.errors import InputError

HEADER_BYTES = 512
READ = "JPEG, PNG, WebP, AVIF, HEIC, TIFF, BMP, GIF or PPM"
_READ_SUFFIXES = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".heic", ".heif", ".hif", ".tif",
    ".tiff", ".bmp", ".gif", ".ppm", ".pgm", ".pbm",
)  # fmt: skip
_RAW_SUFFIXES = (".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".pef")
_OTHER_SUFFIXES = (
    ".jxl", ".jp2", ".j2k", ".jxr", ".psd", ".exr", ".hdr", ".tga", ".pcx", ".qoi", ".dcm", ".fits",
    ".czi", ".nd2",
)  # fmt: skip
# Pictures that cannot be read are listed too, so that they are named and not passed over.
SUFFIXES = _READ_SUFFIXES + _RAW_SUFFIXES + _OTHER_SUFFIXES
RAW = "a camera's raw file"

_FORMATS = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "WEBP": rb"RIFF....WEBP",
    "AVIF": rb"....ftyp(avi[fs]|m[is]f1(....){1,8}avi[fs])",
    "HEIF": rb"....ftyp(he[iv][cxms]|m[is]f1)",
    "TIFF": rb"(II[*+]\0|MM\0[*+])(?!....CR\x02)",
    "BMP": rb"BM",
    "GIF": rb"GIF8",
    "PPM": rb"P[1-6f]\s",
}
_OTHER_KINDS = {
    RAW: rb"II\*\0....CR|....ftypcrx |FUJIFILM|IIR[OS]|MMOR|IIU\0",
    "a JPEG XL picture": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "a JPEG 2000 picture": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "a JPEG XR picture": rb"II\xbc",
    "a Photoshop file": rb"8BPS",
    "an OpenEXR picture": rb"v/1\x01",
    "a Radiance HDR picture": rb"#\?(RADIANCE|RGBE)",
    "a QOI picture": rb"qoif",
    "an icon (ICO)": rb"\0\0\x01\0",
    "a DICOM file": rb".{128}DICM",
    "a FITS file": rb"SIMPLE  =",
    "a PDF document": rb"%PDF",
    "an SVG drawing": rb"(\xef\xbb\xbf)?\s*(<[?!].*)?<svg",
    "a video": rb"....ftyp|RIFF....AVI |\x1aE\xdf\xa3",
}


class UnreadableImageError(InputError):
    """A file that is missing, corrupt, truncated, too large, or not an image."""


class ImageTooLargeError(UnreadableImageError):
    """A picture with more pixels than a limit allows."""


class UnsupportedImageError(UnreadableImageError):
    """A file that may well be sound, but is of a kind that cannot be read."""

    @classmethod
    def of(cls, name: str, kind: str) -> "UnsupportedImageError":
        return cls(f"{name}: this is {kind}, which cannot be read. Save it as a JPEG or a PNG.")


def format_of(header: bytes, name: str) -> str:
    """Pillow's name for the format of a file that starts with these bytes."""
    if known := _first_match(_FORMATS, header):
        return known
    if kind := _first_match(_OTHER_KINDS, header):
        raise UnsupportedImageError.of(name, kind)
    if header.startswith(b"version https://git-lfs"):
        raise UnreadableImageError(f"{name}: this is only Git LFS's pointer. Run `git lfs pull`.")
    if not header:
        raise UnreadableImageError(f"{name}: the file is empty.")
    if name.lower().endswith(_READ_SUFFIXES):
        raise UnreadableImageError(f"{name}: corrupt, or not a {READ} image.")
    raise UnsupportedImageError(f"{name}: this is not a {READ} image. Save it as one of those.")


def _first_match(patterns: dict[str, bytes], header: bytes) -> str | None:
    return next(
        (key for key, start in patterns.items() if re.match(start, header, re.DOTALL)), None
    )
