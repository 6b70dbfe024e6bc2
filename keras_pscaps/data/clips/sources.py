"""Telling a video, a camera and a stream's address from a photo, by the name alone."""

import os
import re
from typing import TypeAlias

from keras_pscaps.files import PathLike

ClipSource: TypeAlias = PathLike | int

# The most frames from one that is searched to the next.
MOST_EVERY = 1_000_000
VIDEO_SUFFIXES = (
    ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".3gp", ".mpg", ".mpeg", ".ts", ".mts",
    ".m2ts", ".wmv", ".flv", ".ogv", ".mjpeg", ".mjpg", ".h264", ".h265", ".hevc", ".y4m",
)  # fmt: skip
_ADDRESS = re.compile(r"(rtsps?|rtmps?|https?|tcp|udp|rtp|srt)://", re.IGNORECASE)


def is_video(path: PathLike) -> bool:
    return os.fspath(path).lower().endswith(VIDEO_SUFFIXES)


def is_address(source: ClipSource) -> bool:
    return isinstance(source, str) and bool(_ADDRESS.match(source))


def camera_number(source: ClipSource) -> int | None:
    """From 0, "0" or "/dev/video0". A file or a folder that is called "0" is no camera."""
    match = re.fullmatch(r"(/dev/video)?([0-9]{1,2})", str(source))
    is_file = not isinstance(source, int) and (os.path.isfile(source) or os.path.isdir(source))
    return int(match[2]) if match and not is_file else None


def is_clip(source: ClipSource) -> bool:
    if is_address(source) or camera_number(source) is not None:
        return True
    return not isinstance(source, int) and is_video(source) and not os.path.isdir(source)


def public_name(source: ClipSource) -> str:
    """For results and messages. An address loses the parts that may hold a password."""
    if is_address(source):
        return re.sub(r"(?i)(?<=://).*@|\?.*|(pass\w*|pwd)=.*", "", str(source))
    number = camera_number(source)
    return str(source) if number is None else f"camera {number}"
