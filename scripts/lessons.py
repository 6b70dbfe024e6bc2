"""Measures what `teach` gains, on the sets and the runs of `places.py`.

    python scripts/lessons.py add SETS/decks runs/decks --out trials --classes 1
    python scripts/lessons.py correct SETS/decks runs/decks --count 30
    python scripts/lessons.py unlabelled SETS/decks runs/decks

`add` trains without the last classes, and then teaches them in turn from 8 photos each. The other
two learn from every second scene, and are scored on the rest. Each prints one JSON object.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from places import scenes_of

import keras_pscaps as kp
from keras_pscaps.cli.startup import set_up_process
from keras_pscaps.cutouts.bank import NOT
from keras_pscaps.data.box_data import Photo
from keras_pscaps.data.boxes import contain
from keras_pscaps.data.split import evenly_spread
from keras_pscaps.detection.crops import save_crops
from keras_pscaps.evaluation.detection import LOWEST_SCORE, Scorecard
from keras_pscaps.evaluation.matching import FALSE, match, point_fit

PHOTOS_OF_A_NEW_CLASS = 8


def timed(*command: Any) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "keras_pscaps", *map(str, command)], check=True)
    return round(time.perf_counter() - start, 1)


def copy(files: Iterable[Any], folder: Path) -> None:
    folder.mkdir(parents=True)
    for file in files:
        shutil.copy(file, folder)


def scores(run: Path, home: Path, rows: slice = slice(None)) -> dict[str, Any]:
    """Each class's AP by point, and their mean. Objects of classes yet to come are left out."""
    detector, photos, found = kp.Detector(run), [], []
    known = detector.info["class_names"]
    names = dict.fromkeys([*known, *(folder.name for folder in (home / "folders").iterdir())])
    for photo in scenes_of(home, list(names))[rows]:
        (finds,), kept = detector(photo.file, threshold=LOWEST_SCORE), photo.labels < len(known)
        photos.append(Photo.of(photo.file, photo.size, photo.boxes[kept], photo.labels[kept]))
        is_new, is_old = (contain(photo.boxes[x], finds.points).any(axis=1) for x in (~kept, kept))
        found.append(finds[is_old | ~is_new])
    figures = Scorecard(photos, found).figures(detector.info["threshold"])
    classes = {name: own["point_ap"] for name, own in figures["classes"].items() if own["objects"]}
    every = classes | {"mean": figures["point_map"], "f1": figures["point_f1"]}
    return {name: round(100 * value, 1) for name, value in every.items()}


def add(args: argparse.Namespace, folder: Path, options: list[str]) -> dict[str, Any]:
    classes = sorted((args.home / "folders").iterdir())
    run = args.out / f"{args.home.name}_without_{args.classes}"
    for old in classes[: -args.classes]:
        copy(old.iterdir(), folder / "old" / old.name)
    if not (run / "metrics.json").exists():
        timed("train", "--task", "detect", "--data", folder / "old", "--out", run, "--overwrite")
    result = {"from the start": scores(args.run, args.home), "without": scores(run, args.home)}
    for number, new in enumerate(classes[-args.classes :]):
        data, taught = folder / str(number), folder / f"run_{number}"
        copy(evenly_spread(sorted(new.iterdir()), PHOTOS_OF_A_NEW_CLASS), data / new.name)
        seconds = timed("teach", "--model", run, "--data", data, "--out", taught, *options)
        result[f"with {new.name}"] = scores(run := taught, args.home) | {"seconds": seconds}
    return result


def sort_mistakes(detector: kp.Detector, photos: list[Photo], count: int, folder: Path) -> int:
    """Plays a user who drags the surest wrong crops to their folders. Returns how many."""
    mistakes: list[tuple[float, int, str, kp.Detections]] = []
    names = detector.info["class_names"]
    for photo, found in zip(photos, detector([photo.file for photo in photos]), strict=True):
        fit = point_fit(found.points, photo)
        for row, claimed in enumerate(match(fit, 1, photo)):
            name = NOT if claimed == FALSE else names[photo.labels[claimed]]
            # A second find on a true object is no thing to ignore.
            if name != found.names[row] and (name != NOT or fit[row].max(initial=0) < 1):
                mistakes.append((-found.scores[row], len(mistakes), name, found[np.array([row])]))
    for *_, name, found in sorted(mistakes)[:count]:
        (crop,) = save_crops(found, folder.with_name("unsorted"))
        (folder / name).mkdir(parents=True, exist_ok=True)
        shutil.copy(crop, folder / name)
    return min(count, len(mistakes))


def learn_from_scenes(args: argparse.Namespace, folder: Path, options: list[str]) -> dict[str, Any]:
    detector, data, taught = kp.Detector(args.run), folder / "data", folder / "run"
    seen, rest = scenes_of(args.home, detector.info["class_names"])[::2], slice(1, None, 2)
    result: dict[str, Any] = {"before": scores(args.run, args.home, rest)}
    if args.lesson == "correct":
        result["corrections"] = sort_mistakes(detector, seen, args.count, data)
    else:
        copy((photo.file for photo in seen), data)
    flag = "--data" if args.lesson == "correct" else "--unlabelled"
    result["seconds"] = timed("teach", "--model", args.run, flag, data, "--out", taught, *options)
    return result | {"after": scores(taught, args.home, rest)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("lesson", choices=("add", "correct", "unlabelled"))
    parser.add_argument("home", type=Path, help="a set, with `folders` and `scenes`")
    parser.add_argument("run", type=Path, help="the detector of all of its folders")
    parser.add_argument("--out", type=Path, default=Path("trials"), help="where `add` keeps a run")
    parser.add_argument("--classes", type=int, default=1, help="how many to add")
    parser.add_argument("--count", type=int, default=30, help="how many crops to correct")
    args, options = parser.parse_known_args()
    set_up_process()
    with tempfile.TemporaryDirectory() as folder:
        measure = add if args.lesson == "add" else learn_from_scenes
        print(json.dumps(measure(args, Path(folder), options)))


if __name__ == "__main__":
    main()
