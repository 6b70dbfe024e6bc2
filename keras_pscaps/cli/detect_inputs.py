"""The photos and clips that a `detect` command is given, and the search through them."""

import argparse
import itertools
import os
import sys
import warnings
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing

from tqdm import tqdm

from keras_pscaps.data.clips.reading import Clip
from keras_pscaps.data.clips.sources import is_clip, is_video, public_name
from keras_pscaps.data.clips.writing import is_drawn_clip
from keras_pscaps.data.decode import UnreadableImageError, page_count
from keras_pscaps.data.readers.image_files import (
    find_files,
    is_own_picture,
    list_files,
    list_images,
)
from keras_pscaps.detection.crops import crop_origin
from keras_pscaps.detection.detections import Detections
from keras_pscaps.detection.detector import Detector
from keras_pscaps.detection.streams import each_frame, progress
from keras_pscaps.errors import InputError, listing


def find_inputs(arguments: Sequence[str]) -> list[str]:
    """What `detect` itself has made is searched only where nothing else is given."""
    inputs: list[str] = []
    for argument in arguments:
        if is_clip(argument):
            inputs.append(argument)
        elif os.path.isdir(argument) and (videos := list(filter(is_video, list_files(argument)))):
            inputs += [*(file for file in list_images(argument) if not is_video(file)), *videos]
        else:
            inputs += find_files(argument)
    own = dict.fromkeys(filter(_is_own, inputs))
    others = [name for name in inputs if name not in own]
    if own and others:
        warnings.warn(
            f"Left out {len(own)} file(s) that this package drew or cropped:{listing(list(own))}",
            stacklevel=2,
        )
    return others or inputs


def _is_own(name: str) -> bool:
    if not os.path.isfile(name):
        return False
    if is_video(name):
        return is_drawn_clip(name)
    return is_own_picture(name) or crop_origin(name) is not None


class InputSearch:
    """Goes through photos and clips in the order given, and goes on past any that is damaged."""

    def __init__(self, detector: Detector, inputs: list[str], args: argparse.Namespace) -> None:
        self.detector, self._inputs, self._every = detector, inputs, args.every
        self._options = {"threshold": args.threshold, "scale": args.scale, "sizes": args.sizes}
        detector.search(**self._options)  # refuses bad options before anything is printed
        self._pages = {name: _pages(name) for name in inputs if not is_clip(name)}
        if any(map(is_clip, inputs)):
            self.place_columns = ["file", "frame", "time"]
        else:
            self.place_columns = ["file", "frame"] if max(self._pages.values()) > 1 else ["file"]
        # A bar would be drawn over the rows that are printed to the same terminal.
        self._is_quiet = sys.stdout.isatty() and (args.json or args.csv)
        self.failures = 0

    def results(self) -> Generator[Detections, None, None]:
        for are_clips, names in itertools.groupby(self._inputs, is_clip):
            if are_clips:
                for name in names:
                    yield from self._frames(name)
            else:
                yield from self._photos(list(names))

    def _photos(self, files: list[str]) -> Iterator[Detections]:
        left: Counter[str | None] = Counter()
        for file in files:
            left[file] += self._pages[file]
        results = self.detector.each(_StillThere(files), skip_corrupt=True, **self._options)
        bar = {"unit": "photo", "delay": 2, "leave": False, "disable": self._is_quiet or None}
        for finds in tqdm(results, total=left.total(), **bar):
            left[finds.file] -= 1
            yield finds
        self.failures += len(+left)

    def _frames(self, name: str) -> Iterator[Detections]:
        try:
            clip = Clip(name, self._every)
            with closing(each_frame(self.detector, clip, **self._options)) as frames:
                yield from progress(frames, clip, quiet=self._is_quiet)
        except (InputError, ImportError) as error:
            named = "" if public_name(name) in str(error) else f"{public_name(name)}: "
            warnings.warn(f"{named}{error}", stacklevel=2)
            self.failures += 1


class _StillThere(list[str]):
    """A file that is gone when its turn comes, or a link to nothing, must not end the search."""

    def __iter__(self) -> Iterator[str]:
        for file in super().__iter__():
            if os.path.isfile(file):
                yield file
            else:
                warnings.warn(f"Skipped {file}, which leads to no file.", stacklevel=2)


def _pages(file: str) -> int:
    try:
        return page_count(file) if os.path.isfile(file) else 1
    except UnreadableImageError:
        return 1
