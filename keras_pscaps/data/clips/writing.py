"""Writing pictures as a video that a browser plays."""

import os
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from keras_pscaps.data.clips.reading import import_av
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
            self._stream.width,
            self._stream.height,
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


def is_drawn_clip(path: PathLike) -> bool:
    """Whether `ClipWriter` wrote the file."""
    with suppress(ImportError):
        av = import_av()
        name = os.path.abspath(path)
        with suppress(av.FFmpegError), av.open(name, metadata_errors="replace") as container:
            return container.metadata.get("comment") == PICTURE_MARK
    return False
