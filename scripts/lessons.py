"""Measures what `teach` gains, on the sets and the runs of `places.py`.

    python scripts/lessons.py add SETS/decks runs/decks --out trials --classes 1
    python scripts/lessons.py correct SETS/decks runs/decks --counts 10 30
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
    seconds = []
    for number, new in enumerate(classes[-args.classes :]):
        data, taught = folder / str(number), folder / f"run_{number}"
        copy(evenly_spread(sorted(new.iterdir()), PHOTOS_OF_A_NEW_CLASS), data / new.name)
        seconds.append(timed("teach", "--model", run, "--data", data, "--out", taught, *options))
        run = taught
    return result | {"taught": scores(run, args.home), "seconds": seconds}


def sort_crops(detector: kp.Detector, photos: list[Photo], count: int, folder: Path) -> int:
    """Plays a user who checks photos until so many crops have been moved. Returns how many were."""
    names, moved = detector.info["class_names"], 0
    for photo in photos:
        (found,) = detector(photo.file)
        fit = point_fit(found.points, photo)
        for row, claimed in enumerate(match(fit, 1, photo)):
            # A second find on a true object is no thing to ignore, so it is deleted.
            if claimed == FALSE and fit[row].max(initial=0) >= 1:
                continue
            name = NOT if claimed == FALSE else names[photo.labels[claimed]]
            (crop,) = save_crops(found[np.array([row])], folder.with_name("unsorted"))
            (folder / name).mkdir(parents=True, exist_ok=True)
            shutil.copy(crop, folder / name)
            if (moved := moved + (name != found.names[row])) == count:
                return moved
    return moved


def learn_from_scenes(args: argparse.Namespace, folder: Path, options: list[str]) -> dict[str, Any]:
    detector, rest = kp.Detector(args.run), slice(1, None, 2)
    seen = scenes_of(args.home, detector.info["class_names"])[::2]
    result: dict[str, Any] = {"before": scores(args.run, args.home, rest)}

    def taught(flag: str, data: Path) -> dict[str, Any]:
        run = data.with_suffix(".run")
        seconds = timed("teach", "--model", args.run, flag, data, "--out", run, *options)
        return scores(run, args.home, rest) | {"seconds": seconds}

    if args.lesson == "unlabelled":
        copy((photo.file for photo in seen), folder / "place")
        return result | {"after": taught("--unlabelled", folder / "place")}
    for count in args.counts:
        moved = sort_crops(detector, seen, count, folder / str(count))
        result[f"{moved} moved"] = taught("--data", folder / str(count))
        if moved < count:
            break
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("lesson", choices=("add", "correct", "unlabelled"))
    parser.add_argument("home", type=Path, help="a set, with `folders` and `scenes`")
    parser.add_argument("run", type=Path, help="the detector of all of its folders")
    parser.add_argument("--out", type=Path, default=Path("trials"), help="where `add` keeps a run")
    parser.add_argument("--classes", type=int, default=1, help="how many to add")
    parser.add_argument("--counts", type=int, nargs="+", default=[10, 30], help="crops to move")
    args, options = parser.parse_known_args()
    set_up_process()
    with tempfile.TemporaryDirectory() as folder:
        measure = add if args.lesson == "add" else learn_from_scenes
        print(json.dumps(measure(args, Path(folder), options)))


if __name__ == "__main__":
    main()
