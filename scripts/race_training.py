"""Races `train --task detect` against torchvision's FCOS, to the box mAP that FCOS reaches.

    python scripts/race_training.py --data chess --peers peers/bin/python --out runs/race

FCOS trains first, for --minutes. Then we train ever longer, until we match its best. Neither's
time includes scoring. A stopped race goes on after its last finished run.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from benchmarking.races import MEMORY_KEPT

import keras_pscaps as kp
from keras_pscaps.evaluation.detection import Scorecard
from keras_pscaps.files import read_json, write_json
from keras_pscaps.models.backbones.imagenet import find_weights
from keras_pscaps.scenes.plan import make_plan

# Each of our tries: its --size, and its steps.
_TRIES = (
    ("small", 500),
    ("small", 1000),
    ("standard", 1000),
    ("standard", 1500),
    ("standard", 2000),
)


def run_fcos(args: argparse.Namespace, data: kp.BoxData) -> list[dict[str, float]]:
    train, scored = data.split("train"), data.split(data.scored_split)
    job = {
        "train": [
            (p.file, p.boxes[p.counted].tolist(), p.labels[p.counted].tolist()) for p in train
        ],
        "validation": [photo.file for photo in scored],
        "classes": data.num_classes,
        "scale": make_plan(train, kp.Backbone.object_size, 8).scale,
        "weights": str(find_weights("resnet18", "imagenet")),
        "seconds": 60 * args.minutes,
    }
    write_json(path := args.out.absolute() / "job.json", job)
    lines = subprocess.check_output(
        [args.peers.absolute(), "-m", "benchmarking.fcos", path],
        cwd=Path(__file__).parent,
        env=os.environ | MEMORY_KEPT,
    )
    curve = []
    for report in map(json.loads, lines.splitlines()):
        found = [
            kp.Detections(
                np.array(y, int), np.array(s), np.reshape(b, (-1, 4)), data.class_names, p.size
            )
            for (y, s, b), p in zip(report["found"], scored, strict=True)
        ]
        curve.append(
            {"seconds": report["seconds"], "map50": Scorecard(scored, found).figures(0)["map50"]}
        )
    return curve


def run_ours(args: argparse.Namespace, size: str, steps: int) -> dict[str, Any]:
    """Through the command, since `kp.train` alone would leave oneDNN off on an AMD processor."""
    run = args.out / f"{size}_{steps}"
    command = [sys.executable, "-m", "keras_pscaps", "train", "--task", "detect", "--epochs", "1"]
    command += ["--data", args.data, "--size", size, "--steps", str(steps), "--resume", str(run)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    metrics = read_json(run / "metrics.json")
    return {
        "size": size,
        "steps": steps,
        "seconds": metrics["training_seconds"],
        "map50": metrics["map50"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="photos with boxes")
    parser.add_argument("--peers", type=Path, required=True, help="the peers' environment's Python")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=30)
    args = parser.parse_args()
    if not (kept := args.out / "fcos.json").exists():
        write_json(kept, run_fcos(args, kp.load_dataset(args.data)))
    best = max(read_json(kept), key=lambda report: report["map50"])
    print(f"FCOS: {read_json(kept)}", flush=True)
    for size, steps in _TRIES:
        ours = run_ours(args, size, steps)
        print(f"Ours: {ours}, {ours['seconds'] / best['seconds']:.2f} of FCOS's time", flush=True)
        if ours["map50"] >= best["map50"]:
            return
    print("We did not reach FCOS's best.")


if __name__ == "__main__":
    main()
