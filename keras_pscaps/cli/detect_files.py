"""The files that `detect` saves: pictures, videos, crops and annotations."""

import argparse
import sys
import warnings
from contextlib import ExitStack
from pathlib import Path

from keras_pscaps.data.clips.sources import is_clip, is_video
from keras_pscaps.data.clips.writing import ClipWriter, check_clip_free, check_writable
from keras_pscaps.data.decode import UnreadableImageError
from keras_pscaps.detection.crops import output_stem, save_crops
from keras_pscaps.detection.detections import Detections
from keras_pscaps.detection.writers import AnnotationWriter
from keras_pscaps.errors import InputError
from keras_pscaps.files import unused_path
from keras_pscaps.reporting.boxes import save_detections_picture


class SavedFiles(ExitStack):
    """Settles every place when it is made. However its block ends, the files are valid."""

    def __init__(self, args: argparse.Namespace, inputs: list[str]) -> None:
        super().__init__()
        if args.out and not args.format:
            raise InputError("--out is the folder for --format. For pictures, use --draw FOLDER.")
        self._draw, self._crops, out = (
            Path(path).expanduser() if path else None for path in (args.draw, args.crops, args.out)
        )
        self._is_one_video = self._draw is not None and is_clip(self._draw) and is_video(self._draw)
        if self._draw and self._is_one_video:
            if len(inputs) > 1 or not is_clip(inputs[0]):
                raise InputError(f"{self._draw} can hold one video only. Give --draw a folder.")
            check_clip_free(self._draw, inputs[0])
        self._out = (out or unused_path(Path("detections"))) if args.format else None
        for folder in (None if self._is_one_video else self._draw, self._crops, self._out):
            if folder:
                check_writable(folder)
        for other in filter(None, (self._draw, self._out)):
            if self._crops and other.resolve().is_relative_to(self._crops.resolve()):
                raise InputError(
                    f"{other} would lie among the crops in {self._crops}, where `teach` takes each "
                    "folder for a class. Give --crops a folder of its own."
                )
        self._annotations = AnnotationWriter(self._out, args.format) if self._out else None
        if self._annotations is not None:
            for folder in filter(None, (self._draw, self._crops)):
                self._annotations.check_apart(folder)
        self._video: ClipWriter | None = None
        self._videos = ExitStack()
        self._places: dict[str, Path] = {}
        self.failures = 0

    def __enter__(self) -> "SavedFiles":
        self.callback(self._say_where)
        if self._annotations is not None:
            self.enter_context(self._annotations)
        self.enter_context(self._videos)
        return self

    def add(self, found: Detections) -> None:
        try:
            self._add(found)
        except UnreadableImageError as error:  # the photo has gone or changed since its search
            warnings.warn(str(error), stacklevel=2)
            self.failures += 1

    def _add(self, found: Detections) -> None:
        if self._annotations is not None and self._out:
            self._annotations.add(found)
            self._places["Annotations"] = self._out
        if self._crops and save_crops(found, self._crops):
            self._places["Crops"] = self._crops
        if self._draw and found.time is not None:
            self._video_for(found, self._draw).add(found.annotated(), found.time)
            self._places["Video"] = self._draw
        elif self._draw:
            name = f"{output_stem(found.file, found.frame)}_detected.png"
            save_detections_picture(found, unused_path(self._draw / name))
            self._places["Pictures"] = self._draw

    def _video_for(self, found: Detections, place: Path) -> ClipWriter:
        if self._video is None or found.frame == 0:
            self._videos.close()
            name = f"{output_stem(found.file)}_detected.mp4"
            path = place if self._is_one_video else unused_path(place / name)
            self._video = self._videos.enter_context(ClipWriter(path))
        return self._video

    def _say_where(self) -> None:
        for what, place in self._places.items():
            print(f"{what}: {place}", file=sys.stderr)
