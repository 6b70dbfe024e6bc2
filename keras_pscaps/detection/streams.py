"""The objects in each frame of a clip."""

import math
import os
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from PIL import Image
from tqdm import tqdm

from keras_pscaps.data.clips.reading import Clip, FilePictures
from keras_pscaps.data.clips.sources import is_video
from keras_pscaps.data.decode import UnreadableImageError
from keras_pscaps.detection.detections import Detections
from keras_pscaps.detection.search import StreamSearch

if TYPE_CHECKING:
    from keras_pscaps.detection.detector import Detector


def each_frame(
    detector: "Detector", clip: Clip, **options: Any
) -> Generator[Detections, None, None]:
    """The next frame is not read before it is wanted."""
    find = frame_finder(detector, **options)
    pictures = FilePictures(clip.source) if clip.is_file else None
    with closing(iter(clip)) as frames:
        for frame in frames:
            found, picture = find(frame.image), pictures.lent(frame) if pictures else frame.image
            yield replace(
                found, file=clip.name, frame=frame.number, time=frame.time, _image=picture
            )


def frame_finder(detector: "Detector", **options: Any) -> Callable[[Image.Image], Detections]:
    """Searches the frames of one clip in order, and keeps the scale that suits them."""
    stream = StreamSearch(detector.search(**options), detector.info["grid"]["object_size"])

    def find(image: Image.Image) -> Detections:
        stream.learn(found := detector.find(image, stream.next()))
        return found

    return find


def holds_video(images: Any) -> bool:
    """Whether this is a `Clip` or a video's path, or a list with one in it."""
    if isinstance(images, list | tuple):
        return any(map(holds_video, images))
    return isinstance(images, Clip) or (
        isinstance(images, str | os.PathLike) and is_video(images) and not os.path.isdir(images)
    )


def each_result(
    detector: "Detector", images: Any, skip_corrupt: bool, **options: Any
) -> Iterator[Detections]:
    """`Detector.each`, for whatever `holds_video`."""
    if isinstance(images, list | tuple):
        for item in images:
            yield from detector.each(item, skip_corrupt=skip_corrupt, **options)
        return
    try:
        clip = images if isinstance(images, Clip) else Clip(images)
        yield from each_frame(detector, clip, **options)
    except UnreadableImageError as error:
        if not skip_corrupt:
            raise
        warnings.warn(str(error), stacklevel=2)


def progress(
    frames: Iterable[Detections], clip: Clip, activity: str = "", quiet: bool = False
) -> Any:
    total = clip.length and math.ceil(clip.length / clip.every)
    return tqdm(frames, activity, total, leave=False, unit="frame", delay=2, disable=quiet or None)
