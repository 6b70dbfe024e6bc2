"""Train a classifier and a detector on the embedded digits, and show what each can do."""

import argparse
import string
from collections import Counter
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from keras_pscaps.cli.printing import print_accuracies, print_table
from keras_pscaps.files import unused_path
from keras_pscaps.training.config import TrainConfig
from keras_pscaps.training.run_folder import RunFolder

if TYPE_CHECKING:
    from keras_pscaps.detection.detector import Detector

_CONFIG = TrainConfig("mnist_sample", epochs=3, validation_split=0)
_DETECTOR_CONFIG = TrainConfig(
    "mnist_sample", task="detect", backbone="paper", depth=2, channels=1, epochs=2, steps=280
)
_PAGE_SPACING = 1.2
_BELT_DIGITS, _BELT_LANES, _BELT_CELL = 12, 3, 36
_VIEW_WIDTH, _STEP, _FRAMES_A_SECOND = 144, 6, 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", help="the run folder (demo_run, then demo_run_2, and so on)")
    parser.add_argument("--overwrite", action="store_true", help="replace a run in the folder")


def run(args: argparse.Namespace) -> None:
    from keras_pscaps.detection.detector import Detector
    from keras_pscaps.models.loading import load_model
    from keras_pscaps.serving.exporting import export
    from keras_pscaps.training.run import train

    default = Path("demo_run")
    folder = RunFolder(args.out or (default if args.overwrite else unused_path(default)))
    print_accuracies(train(_CONFIG, folder.path, overwrite=args.overwrite))
    saved_model = export(load_model(folder.model), folder.path / "saved_model")
    print(f"Model: {folder.model}\nHeatmaps: {folder.heatmaps}\nReport: {folder.report}")
    print(f"SavedModel: {saved_model}")
    detector = RunFolder(folder.path / "detector")
    train(_DETECTOR_CONFIG, detector.path, overwrite=args.overwrite)
    trained = Detector(detector.model)
    _read_a_page(trained, detector)
    if all(map(find_spec, ("av", "trackforge"))):
        _count_on_a_belt(trained, detector)
    else:
        print("With the video extra, the demo also counts digits that cross a line in a clip.")


def _read_a_page(detector: "Detector", folder: RunFolder) -> None:
    """The page holds test digits, closer together than the detector's training photos had them."""
    from keras_pscaps.data.load import load_dataset
    from keras_pscaps.reporting.boxes import save_detections_picture
    from keras_pscaps.scenes.sheets import sheets

    page, _, labels = next(sheets(load_dataset("mnist_sample").split("test"), _PAGE_SPACING))
    found = detector(page)[0]
    picture = unused_path(folder.path / "page.png")
    save_detections_picture(found, picture)
    _print_digits({"On the page": Counter(map(str, labels)), "Found": found.counts})
    print(f"Detector: {folder.model}\nPage: {picture}")


def _count_on_a_belt(detector: "Detector", folder: RunFolder) -> None:
    """A strip of test digits slides through the view, from left to right."""
    from PIL import Image

    from keras_pscaps.data.clips.writing import ClipWriter
    from keras_pscaps.data.load import load_dataset
    from keras_pscaps.tracking.following import track

    digits, labels = load_dataset("mnist_sample").split("test").sample(_BELT_DIGITS).arrays()
    length, height = _BELT_CELL * (_BELT_DIGITS // _BELT_LANES + 1), _BELT_CELL * _BELT_LANES
    strip = Image.new("L", (length, height))
    for number, digit in enumerate(digits):
        place = number * _BELT_CELL // _BELT_LANES, number % _BELT_LANES * _BELT_CELL + 4
        strip.paste(Image.fromarray(digit[..., 0]), place)
    clip, drawn = (unused_path(folder.path / name) for name in ("belt.mp4", "belt_tracked.mp4"))
    middle = _VIEW_WIDTH // 2
    with ClipWriter(clip) as writer:
        for number, left in enumerate(range(length, -middle - _BELT_CELL // 2, -_STEP)):
            writer.add(strip.crop((left, 0, left + _VIEW_WIDTH, height)), number / _FRAMES_A_SECOND)
    # The digits have the size that they had in training, so one scale is enough.
    line, scale = (middle, 0, middle, height), detector.search().scale
    counts = track(detector, clip, lines=[line], draw=drawn, scale=scale, sizes=(1, 1))
    if counts.fault:
        raise counts.fault
    _print_digits({"On the belt": Counter(map(str, labels)), "Crossed": counts.lines[0]["in"]})
    print(f"Clip: {drawn}")


def _print_digits(rows: dict[str, Counter[str]]) -> None:
    table = [(what, *(counts[digit] for digit in string.digits)) for what, counts in rows.items()]
    print_table([("Digit", *string.digits), *table])
