"""`Clip`: the upright frames of a video file, a camera or a stream."""

import errno
import itertools
import math
import os
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from keras_pscaps.data.clips.sources import (
    MOST_EVERY,
    ClipSource,
    camera_number,
    is_address,
    public_name,
)
from keras_pscaps.data.decode import MAX_PIXELS, UnreadableImageError
from keras_pscaps.errors import InputError, check_count, import_extra

_USUAL_RATE = 30.0
_PATIENCE_SECONDS = 10
# A whole file's last packet ends about this near to the length that its header states.
_SLACK_SECONDS = 0.25
# By the signs of the four entries of FFmpeg's display matrix that turn and mirror.
_TURNS = {
    (-1, 0, 0, 1): Image.Transpose.FLIP_LEFT_RIGHT,
    (-1, 0, 0, -1): Image.Transpose.ROTATE_180,
    (1, 0, 0, -1): Image.Transpose.FLIP_TOP_BOTTOM,
    (0, 1, 1, 0): Image.Transpose.TRANSPOSE,
    (0, 1, -1, 0): Image.Transpose.ROTATE_270,
    (0, -1, -1, 0): Image.Transpose.TRANSVERSE,
    (0, -1, 1, 0): Image.Transpose.ROTATE_90,
}


class UnreadableClipError(UnreadableImageError):
    """A clip that cannot be opened, or that ended badly after the frames that could be read."""


@dataclass(frozen=True)
class Frame:
    """An upright RGB picture, its number from 0, and its time in seconds from the first frame."""

    image: Image.Image
    number: int
    time: float


class Decoded(NamedTuple):
    """A frame as the decoder left it. Most of a frame's cost lies in making it RGB."""

    picture: Any
    number: int
    time: float


Frames: TypeAlias = Generator[Decoded, None, None]


def import_av() -> Any:
    return import_extra("av", "video", "Video")


class Clip:
    """A video file, a camera's number or a stream's address. Iterate over it for its frames.

    A live source gives its newest frame each time, and drops those that came in between.

    Args:
        source: A path, a number such as 0, or an address such as "rtsp://camera/stream".
        every: Take one frame in this many.

    Attributes:
        name: The source, with no password in it.
        rate: Frames a second, on average. This and the rest are known from the first frame on.
        length: The number of frames that the header states, or None.
        is_live: Whether the source goes on while nobody reads it.
    """

    def __init__(self, source: ClipSource, every: int = 1) -> None:
        check_count("every", every, maximum=MOST_EVERY)
        self._av = import_av()
        self.source, self.every, self.name = source, every, public_name(source)
        self._camera = camera_number(source)
        self.is_file = self._camera is None and not is_address(source)
        if self.is_file and not os.path.exists(self.name):
            raise InputError(f"There is no file {self.name}.")
        self.rate, self.is_live = _USUAL_RATE, False
        self.length: int | None = None
        self._turn: Image.Transpose | None = None
        self._converter = self._av.video.reformatter.VideoReformatter()

    def __iter__(self) -> Generator[Frame, None, None]:
        with closing(self.decoded()) as frames:
            yield from map(self.upright, frames)

    def decoded(self) -> Frames:
        frames = self._from_container() if self._camera is None else self._from_camera()
        first = next(frames)
        wanted = 0
        with closing((_newest if self.is_live else _every_one)(first, frames)) as given:
            for frame in given:
                if frame.number >= wanted:
                    wanted = frame.number + self.every
                    yield frame

    def upright(self, frame: Decoded) -> Frame:
        pixels = self._converter.reformat(frame.picture, format="rgb24").to_ndarray()
        image = Image.fromarray(pixels)
        image = image if self._turn is None else image.transpose(self._turn)
        return Frame(image, frame.number, frame.time)

    def _from_camera(self) -> Frames:
        # OpenCV knows cameras by number on every system, which FFmpeg does not.
        camera = import_extra("cv2", "video", "A camera").VideoCapture(self._camera)
        self.is_live, start = True, None
        try:
            for number in itertools.count():
                is_read, pixels = camera.read()
                if not is_read:
                    raise UnreadableClipError(
                        f"{self.name} stopped after {number} frame(s). Check its cable."
                        if number
                        else f"There is no file or folder {self.source}, and {self.name} gives no "
                        "picture. Check that it is plugged in, and free for this program to use."
                    )
                now = time.monotonic()
                start = start or now
                yield Decoded(
                    self._av.VideoFrame.from_ndarray(pixels, "bgr24"), number, now - start
                )
        finally:
            camera.release()

    def _from_container(self) -> Frames:
        with self._opened() as container:
            stream = container.streams.best("video")
            if stream is None or (codec := stream.codec_context) is None:
                raise UnreadableClipError(f"{self.name} holds no picture that can be decoded.")
            if codec.width * codec.height > MAX_PIXELS:
                raise UnreadableClipError(
                    f"{self.name}: more than the limit of {MAX_PIXELS:,} pixels. Scale it down."
                )
            self.rate = float(stream.average_rate or stream.guessed_rate or _USUAL_RATE)
            self.length = stream.frames or None
            self.is_live = not self.is_file and container.duration is None
            if not self.is_live:
                codec.thread_type = "AUTO"
            has_times = not container.format.flags & self._av.format.Flags.no_timestamps.value
            faults: list[str] = []
            count, previous, seconds, step = 0, None, 0.0, 1 / self.rate
            for picture in self._pictures(container, stream, faults):
                stamp = picture.best_effort_timestamp
                now = None if stamp is None else float(stamp * stream.time_base)
                if self.is_live and not has_times:
                    now = time.monotonic()
                # Times are absent from a bare stream, and start again where two were joined.
                if now is not None and previous is not None and now > previous:
                    step = now - previous
                if count:
                    seconds += step
                else:
                    self._turn, start = _turn_of(picture), time.monotonic()
                if self.is_live and container.format.name == "hls":
                    # It comes several seconds at a time, of which only the end would be newest.
                    time.sleep(max(0, start + seconds - time.monotonic()))
                yield Decoded(picture, count, seconds)
                count, previous = count + 1, now
        if faults or not count:
            raise UnreadableClipError(
                f"{self.name} {faults[-1] if faults else 'is empty'}. "
                f"{count} frame(s) could be read, up to {seconds:.1f} seconds."
            )

    def _opened(self) -> Any:
        try:
            if self.is_file:
                # FFmpeg takes the start of a relative name with a colon for a protocol.
                return self._av.open(os.path.abspath(self.name))
            # By default, FFmpeg studies a stream for five seconds before it gives a frame.
            options = {"analyzeduration": "500000", "rtsp_flags": "prefer_tcp"}
            return self._av.open(self.source, options=options, timeout=_PATIENCE_SECONDS)
        except self._av.FFmpegError as error:
            advice = (
                "It may be no video, or a recording that was cut off before its index was written."
                if self.is_file
                else "Check the address, and that the stream is running."
            )
            # FFmpeg's own error repeats the address with its password.
            raise UnreadableClipError(
                f"{self.name} cannot be opened ({_reason(error)}). {advice}"
            ) from None

    def _pictures(self, container: Any, stream: Any, faults: list[str]) -> Iterator[Any]:
        """Reads on past damage, and adds to `faults` what it met."""
        end, is_damaged = 0.0, False
        try:
            for packet in container.demux():
                if packet.pts is not None:
                    end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                if packet.stream.index == stream.index:
                    is_damaged |= packet.is_corrupt
                    try:
                        yield from packet.decode()
                    except self._av.InvalidDataError:
                        is_damaged = True
        except self._av.FFmpegError as error:
            # This is how FFmpeg reports that a server has ended a stream of no stated length.
            if not (self.is_live and error.errno == errno.EIO):
                faults.append(f"broke off ({_reason(error)})")
        stated = (container.duration or 0) / self._av.time_base
        if end and stated - end > _SLACK_SECONDS + 1 / self.rate:
            faults.append(f"is cut short, since it should last {stated:.1f} seconds")
        # A stream that is joined between two key frames always starts with damage.
        elif is_damaged and not self.is_live:
            faults.append("is damaged or cut short")


def _reason(error: Any) -> str:
    return "no answer in time" if type(error).__name__ == "ExitError" else error.strerror


def _turn_of(picture: Any) -> Image.Transpose | None:
    matrix = picture.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return None
    entries = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]]
    return _TURNS.get(tuple(np.rint(entries / max(np.abs(entries).max(), 1)).astype(int)))


def _every_one(first: Decoded, frames: Frames) -> Frames:
    with closing(frames):
        yield first
        yield from frames


def _newest(first: Decoded, frames: Frames) -> Frames:
    """Reads on in a thread, so that a slow reader misses frames and never falls behind."""
    changed, stop = threading.Condition(), threading.Event()
    newest: list[Decoded] = []
    ending: list[Exception | None] = []

    def read() -> None:
        fault = None
        try:
            with closing(frames):
                for frame in itertools.takewhile(lambda _: not stop.is_set(), frames):
                    with changed:
                        newest[:] = [frame]
                        changed.notify()
        except Exception as error:
            fault = error
        with changed:
            ending.append(fault)
            changed.notify()

    thread = threading.Thread(target=read, daemon=True)
    thread.start()
    try:
        yield first
        while True:
            with changed:
                changed.wait_for(lambda: newest or ending)
                if not newest:
                    break
                frame = newest.pop()
            yield frame
    finally:
        stop.set()
        thread.join(timeout=1)
    if ending[0]:
        raise ending[0]


class FilePictures:
    """A video file's frames by number, with only one in memory. Reading forwards is fast."""

    def __init__(self, path: ClipSource) -> None:
        self._path = path
        self._held: Frame | None = None
        self._rest: Iterator[Decoded] = iter(())
        self._position = math.inf

    def lent(self, frame: Frame) -> Callable[[], Image.Image]:
        """A function that gives this frame's picture, and reads it again once it is let go."""
        self._held = frame
        return partial(self.at, frame.number)

    def at(self, number: int) -> Image.Image:
        if self._held is None or self._held.number != number:
            if number <= self._position:
                self._clip = Clip(self._path)
                self._rest = self._clip.decoded()
            self._position = math.inf
            found = next((frame for frame in self._rest if frame.number == number), None)
            if found is None:
                raise UnreadableClipError(f"{self._path} has no frame {number}.")
            self._held, self._position = self._clip.upright(found), number
        return self._held.image

    def __reduce__(self) -> tuple[Any, ...]:
        return FilePictures, (self._path,)


def frame_at(path: ClipSource, number: int) -> Image.Image:
    """One frame of a video file, by its number."""
    return FilePictures(path).at(number)
