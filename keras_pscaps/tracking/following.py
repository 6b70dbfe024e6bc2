"""`track`: from a clip to its counts."""

import itertools
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from keras_pscaps.data.clips.reading import Clip, UnreadableClipError
from keras_pscaps.data.clips.sources import ClipSource
from keras_pscaps.data.clips.writing import ClipWriter, check_clip_free, check_writable
from keras_pscaps.detection.detections import Detections
from keras_pscaps.detection.detector import Detector
from keras_pscaps.detection.streams import each_frame, progress
from keras_pscaps.errors import check_choice, check_positive, import_extra
from keras_pscaps.files import PathLike
from keras_pscaps.interrupts import uninterrupted
from keras_pscaps.owned import check_picture_free
from keras_pscaps.tracking.borders import Border, Line, Zone
from keras_pscaps.tracking.counts import Counts, Tally
from keras_pscaps.tracking.pictures import drawn_frame, save_counts_plot
from keras_pscaps.tracking.tracker import WEAK_SHARE, Tracker

_LEAST_FOLLOWED = 0.5


def track(
    model: Any,
    source: ClipSource,
    *,
    lines: Iterable[Sequence[float]] = (),
    zones: Iterable[Sequence[float]] = (),
    every: int = 1,
    patience: float = 1,
    draw: PathLike | None = None,
    plot: PathLike | None = None,
    **search: Any,
) -> Counts:
    """Follows the objects in a clip, and counts them at lines and in zones.

    After Ctrl-C, or in a file that is cut short, it warns and returns the counts so far.

    Args:
        model: A `Detector`, or anything that `Detector` opens.
        source: A video file, a camera's number or a stream's address.
        lines: Each is (x0, y0, x1, y1), in the upright frame's pixels.
        zones: Each is (left, top, right, bottom), or the corners of a polygon.
        every: Search one frame in this many.
        patience: The seconds for which a lost object keeps its number.
        draw: An `.mp4` file for the video with its tracks and counts.
        plot: A `.png`, `.svg` or `.pdf` file for the plot of the counts over time.
        **search: `threshold`, `scale` and `sizes`, as for `detect`.
    """
    clip = Clip(source, every)
    import_extra("trackforge", "video", "Tracking")
    check_positive("patience", patience, maximum=3600)
    borders: list[Border] = [Line(f"line {n}", line) for n, line in enumerate(lines, 1)]
    borders += [Zone(f"zone {n}", zone) for n, zone in enumerate(zones, 1)]
    draw, plot = (Path(path).expanduser() if path else None for path in (draw, plot))
    if draw:
        check_clip_free(draw, clip.name)
    if plot:
        check_choice("kind of plot", plot.suffix.lower(), (".png", ".svg", ".pdf"))
        check_picture_free(plot)
        check_writable(plot.parent)
    detector = model if isinstance(model, Detector) else Detector(model)
    threshold = detector.search(**search).threshold
    search["threshold"] = WEAK_SHARE * threshold
    with closing(each_frame(detector, clip, **search)) as frames:
        first = next(frames)
        counts = Counts(first, borders, Tracker(threshold, clip.rate / every, patience))
        with _kept_as_fault(counts):
            # Only a file can be read again, to be drawn with the classes of whole tracks.
            live_video = None if clip.is_file else draw
            _follow(progress(itertools.chain([first], frames), clip), counts, live_video)
    with uninterrupted():
        counts.finish()
    if counts.followed_share < _LEAST_FOLLOWED:
        warnings.warn(
            f"Only {counts.followed_share:.0%} of the finds could be followed over three frames, "
            "so the counts may be too low. Search more frames a second, or raise the threshold if "
            "the finds are false.",
            stacklevel=2,
        )
    with _kept_as_fault(counts):
        if plot:
            save_counts_plot(counts, plot)
        if draw and clip.is_file:
            _draw_again(clip, counts, draw)
    return counts


@contextmanager
def _kept_as_fault(counts: Counts) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, UnreadableClipError, OSError) as fault:
        counts.fault = fault
        reason = str(fault) or "Interrupted."
        warnings.warn(f"{reason} The counts cover {counts.frame_count} frame(s).", stacklevel=4)


def _follow(frames: Iterable[Detections], counts: Counts, video: Path | None) -> None:
    with ClipWriter(video) if video else nullcontext() as writer:
        for found in frames:
            with uninterrupted():
                followed = counts.add(found)
                if writer:
                    picture = drawn_frame(followed, counts.borders, counts.tally())
                    writer.add(picture, counts.last.time)


def _draw_again(clip: Clip, counts: Counts, video: Path) -> None:
    events, tally = deque(counts.events), Tally()
    with ClipWriter(video) as writer, closing(iter(clip)) as frames:
        for found, frame in zip(progress(counts.frames(), clip, "Drawing"), frames, strict=False):
            while events and events[0].frame <= frame.number:
                tally.add(events.popleft())
            picture = drawn_frame(replace(found, _image=frame.image), counts.borders, tally)
            with uninterrupted():
                writer.add(picture, frame.time)
