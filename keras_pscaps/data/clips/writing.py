"""Writing pictures as a video that a browser plays."""

import os
import tempfile
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from keras_pscaps.data.clips.reading import import_av
from keras_pscaps.errors import InputError
from keras_pscaps.files import PathLike
from keras_pscaps.owned import PICTURE_MARK

_TICK = Fraction(1, 1000)
_BT709 = 1


class ClipWriter:
    """H.264 in MP4. Each picture keeps its own time, so skipped frames do not speed it up.

    The file is made with the first picture, and is complete once the `with` block is left.
    """

    def __init__(self, path: PathLike) -> None:
        self.path, self._av = Path(path), import_av()
        self._container: Any = None
        self._tick = -1

    def __enter__(self) -> "ClipWriter":
        return self

    def __exit__(self, *_: object) -> None:
        if self._container is not None:
            with self._container:
                self._container.mux(self._stream.encode())

    def add(self, image: Image.Image, seconds: float) -> None:
        pixels = np.asarray(image.convert("RGB"))
        # The one pixel format that every browser plays needs even sides.
        pixels = np.pad(pixels, [(0, image.height % 2), (0, image.width % 2), (0, 0)], "edge")
        if self._container is None:
            self._open(*pixels.shape[:2])
        frame = self._converter.reformat(
            self._av.VideoFrame.from_ndarray(pixels, "rgb24"),
            self._stream.codec_context.width,
            self._stream.codec_context.height,
            "yuv420p",
            dst_colorspace="ITU709",
            dst_color_range="MPEG",
        )
        self._tick = max(round(seconds / _TICK), self._tick + 1)
        frame.pts, frame.time_base = self._tick, _TICK
        self._container.mux(self._stream.encode(frame))

    def _open(self, height: int, width: int) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        options = {"movflags": "faststart"}
        self._container = self._av.open(os.path.abspath(self.path), "w", "mp4", options=options)
        self._container.metadata["comment"] = PICTURE_MARK
        # With no B-frames, the stated length is right however the times are spaced.
        options = {"preset": "veryfast", "bf": "0"}
        self._stream = self._container.add_stream("libx264", options=options, time_base=_TICK)
        codec = self._stream.codec_context
        codec.width, codec.height, codec.pix_fmt, codec.time_base = width, height, "yuv420p", _TICK
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        self._converter = self._av.video.reformatter.VideoReformatter()


def check_writable(folder: Path) -> None:
    """Fails now, and not when the work has been done. Nothing is left behind."""
    try:
        nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        with tempfile.TemporaryDirectory(prefix=".", dir=nearest) as trial:
            Path(
                trial, *(part for part in folder.relative_to(nearest).parts if part != "..")
            ).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        cause = error.strerror if nearest.is_dir() else f"{nearest} is a file"
        raise InputError(
            f"Nothing can be saved in {folder}: {cause}. Choose another folder."
        ) from error


def check_clip_free(path: Path, source: str) -> None:
    """Only an earlier drawing may be replaced."""
    if path.suffix.lower() != ".mp4":
        raise InputError(f"The drawn video is an MP4 file, so end its name with .mp4: {path}")
    is_source = path.exists() and os.path.exists(source) and path.samefile(source)
    if is_source or (os.path.lexists(path) and not is_drawn_clip(path)):
        raise InputError(f"{path} exists, and is never replaced. Choose another name.")
    check_writable(path.parent)


def is_drawn_clip(path: PathLike) -> bool:
    """Whether `ClipWriter` wrote the file."""
    with suppress(ImportError):
        av = import_av()
        name = os.path.abspath(path)
        with suppress(av.FFmpegError), av.open(name) as container:
            return container.metadata.get("comment") == PICTURE_MARK
    return False
