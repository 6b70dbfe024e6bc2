"""Trains a detector on the class folders of each set, and scores it on that set's real scenes.

    python scripts/places.py SETS --out runs            # the table in docs/results.md
    python scripts/places.py SETS --out trial --short --only coins --head conv_window

SETS holds `NAME/folders/CLASS/*` and `NAME/scenes`, which has boxes. Options that are not named
here go to `keras-pscaps train`. Run the same command again to go on after a stop.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import keras_pscaps as kp
from keras_pscaps.cli.startup import set_up_process
from keras_pscaps.data.box_data import Photo
from keras_pscaps.data.decode import open_image
from keras_pscaps.data.split import evenly_spread
from keras_pscaps.evaluation.detection import score_photos
from keras_pscaps.files import write_json

SHORT_STEPS, SHORT_SCENES = 400, 16
FOREIGN_PHOTOS = 20
THRESHOLDS = np.arange(2, 19) / 20


def scenes_of(home: Path, names: list[str] | None = None) -> list[Photo]:
    data = kp.load_dataset(home / "scenes", task="detect", test_split=1.0)
    assert isinstance(data, kp.BoxData)
    return (data.relabelled(names) if names else data).split(data.scored_split)


def hidden(photo: Photo, share: float, folder: Path, rng: np.random.Generator) -> Photo:
    """A copy in which a patch of flat colour covers this share of each box, from one side."""
    pixels = np.array(open_image(photo.file).convert("RGB"))
    for left, top, right, bottom in photo.boxes.round().astype(int):
        view = np.rot90(pixels[top:bottom, left:right], int(rng.integers(4)))
        view[: round(share * len(view))] = rng.integers(256, size=3)
    file = folder / f"{share}_{Path(photo.file).stem}.png"
    Image.fromarray(pixels).save(file, compress_level=1)
    return replace(photo, file=str(file))


def measure(run: Path, home: Path, others: list[Path], args: argparse.Namespace) -> dict[str, Any]:
    detector = kp.Detector(run)
    photos = scenes_of(home, detector.info["class_names"])
    photos = evenly_spread(photos, SHORT_SCENES) if args.short else photos
    card = score_photos(detector, photos)
    figures = card.figures(detector.info["threshold"])
    by_threshold = [card.figures(float(threshold)) for threshold in THRESHOLDS]
    row = {key: figures[key] for key in ("photos", "map50", "point_map", "threshold")}
    for key in ("f1", "point_f1"):
        row |= {key: figures[key], f"best_{key}": max(own[key] or 0 for own in by_threshold)}
    for share in args.hidden:
        with tempfile.TemporaryDirectory() as folder:
            rng = np.random.default_rng(0)
            covered = [hidden(photo, share, Path(folder), rng) for photo in photos]
            row[f"point_map_hidden_{share}"] = score_photos(detector, covered).figures(1)[
                "point_map"
            ]
    if others and not args.short:
        each = -(-FOREIGN_PHOTOS // len(others))
        files = [photo.file for other in others for photo in evenly_spread(scenes_of(other), each)]
        row["foreign_photos"] = len(files)
        row["foreign_photos_with_a_find"] = sum(len(found) > 0 for found in detector(files))
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("sets", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="+", help="the sets to run (all)")
    parser.add_argument("--short", action="store_true", help="fewer steps and fewer scenes")
    parser.add_argument("--hidden", type=float, nargs="+", default=[], help="shares to cover")
    args, options = parser.parse_known_args()
    set_up_process()
    homes = sorted(home for home in args.sets.iterdir() if (home / "scenes").is_dir())
    for home in (home for home in homes if home.name in (args.only or [home.name])):
        run, record = args.out / home.name, args.out / f"{home.name}.json"
        if not record.exists():
            short = ["--epochs", "1", "--steps", str(SHORT_STEPS)] * args.short
            command = ["train", "--task", "detect", "--data", home / "folders", "--out", run]
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "keras_pscaps", *command, "--resume", *short, *options],
                check=True,
            )
            minutes = (time.perf_counter() - start) / 60
            others = [other for other in homes if other != home]
            write_json(record, measure(run, home, others, args) | {"minutes": minutes})
        print(home.name, json.dumps(json.loads(record.read_text())), flush=True)


if __name__ == "__main__":
    main()
