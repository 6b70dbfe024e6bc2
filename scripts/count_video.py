"""Measures counting in video: on a clip with known counts, on a composed belt, and its speed.

    python scripts/count_video.py clip MODEL bottles.mp4 counts.json
    python scripts/count_video.py belt RUN      # of the cut-outs that the run held out
    python scripts/count_video.py speed MODEL bottles.mp4

Each prints one JSON object.
"""

import argparse
import itertools
import json
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import keras_pscaps as kp
from keras_pscaps.cli.startup import set_up_process
from keras_pscaps.cutouts.bank import Bank, CutOut
from keras_pscaps.data.clips.writing import ClipWriter
from keras_pscaps.detection.streams import each_frame, frame_finder
from keras_pscaps.tracking.borders import Line
from keras_pscaps.tracking.tracker import WEAK_SHARE

WIDTH, HEIGHT, RATE = 640, 360, 30
MIDDLE_LINE = (WIDTH / 2, 0, WIDTH / 2, HEIGHT)


def score_clip(detector: kp.Detector, args: argparse.Namespace) -> dict[str, Any]:
    listed = json.loads(args.counts.read_text())["count_at_frame"]
    truth = {int(frame): count for frame, count in listed.items()}
    images = (frame.image for frame in kp.Clip(args.video) if frame.number in truth)
    detected = [len(detector(image)[0]) for image in images]
    counts = kp.track(detector, args.video, every=args.every, draw=args.draw)
    changes = {0: 0} | {one["frame"]: one["inside"].total() for one in counts.view["changes"]}
    tracked = [
        changes[max(start for start in changes if start <= frame)] for frame in sorted(truth)
    ]
    result: dict[str, Any] = {"frames": len(truth), "every": args.every}
    for name, found in {"detect": detected, "track": tracked}.items():
        wrong = {at: n for at, n in zip(sorted(truth), found, strict=True) if n != truth[at]}
        result[name] = {"share_right": round(1 - len(wrong) / len(truth), 4), "wrong": wrong}
    return result


def lay_out(
    cut_outs: list[CutOut], args: argparse.Namespace, rng: np.random.Generator
) -> list[tuple[str, Image.Image, int, int]]:
    """Each object's class, picture, left and top. Half of them touch the one ahead."""
    lanes = max(1, int(0.9 * HEIGHT // args.side))
    ends, objects = [0] * lanes, []
    for number in range(args.objects):
        cut_out, lane = cut_outs[rng.integers(len(cut_outs))], number % lanes
        picture = Image.fromarray(cut_out.pixels())
        picture = picture.crop(picture.getbbox())
        factor = args.side * rng.uniform(0.85, 1) / max(picture.size)
        picture = picture.resize((round(picture.width * factor), round(picture.height * factor)))
        ends[lane] -= picture.width + rng.choice([0, rng.integers(2 * args.side)])
        top = (HEIGHT - lanes * args.side) // 2 + lane * args.side
        top += rng.integers(args.side - picture.height + 1)
        objects.append((cut_out.name, picture, ends[lane], top))
    return objects


def belt_offsets(length: float, top_speed: float, rng: np.random.Generator) -> np.ndarray:
    """The belt runs, stops, and after two stops in five goes back."""
    offsets, speed = [0.0], 0.0
    while offsets[-1] < length:
        phases = [(rng.uniform(0.6, 1), rng.integers(30, 90)), (0, rng.integers(5, 20))]
        if rng.random() < 0.4:
            phases.append((-rng.uniform(0.4, 1), rng.integers(10, 25)))
        for share, frames in phases:
            for _ in range(frames):
                speed += np.clip(share * top_speed - speed, -top_speed / 3, top_speed / 3)
                offsets.append(offsets[-1] + speed)
    return np.round(offsets[: np.argmax(np.array(offsets) >= length)]).astype(int)


def score_belt(detector: kp.Detector, args: argparse.Namespace) -> dict[str, Any]:
    rng = np.random.default_rng(args.seed)
    every = Bank(Path(args.model)).cut_outs(detector.info["class_names"])
    objects = lay_out([one for one in every if one.entry and one.entry.held_out], args, rng)
    behind = -min(left for _, _, left, _ in objects)
    offsets = belt_offsets(behind + 0.75 * WIDTH, args.side / 7, rng)
    origin = offsets.max()
    grain = rng.normal(args.grey, 6, (HEIGHT // 4, (origin + 2 * WIDTH) // 4)).clip(0, 255)
    belt = (
        Image.fromarray(grain.astype(np.uint8)).resize((origin + 2 * WIDTH, HEIGHT)).convert("RGB")
    )
    truth: dict[str, Counter[str]] = {"in": Counter(), "out": Counter()}
    for name, picture, left, top in objects:
        belt.paste(picture, (origin + left, top), picture)
        sides = np.sign(left + picture.width / 2 + offsets - WIDTH / 2)
        steps = np.diff(sides[sides != 0])
        truth["in"][name] += int((steps > 0).sum())
        truth["out"][name] += int((steps < 0).sum())
    with tempfile.TemporaryDirectory() as folder:
        with ClipWriter(Path(folder, "belt.mp4")) as writer:
            for number, left in enumerate(origin - offsets):
                writer.add(belt.crop((left, 0, left + WIDTH, HEIGHT)), number / RATE)
        options = {"every": args.every, "draw": args.draw, "sizes": args.sizes, "scale": args.scale}
        counts = kp.track(detector, writer.path, lines=[MIDDLE_LINE], **options)
    (found,) = counts.lines
    totals = {way: {"true": truth[way].total(), "counted": found[way].total()} for way in truth}
    miscounted = sum(abs(one["true"] - one["counted"]) for one in totals.values())
    by_class = sum(((truth[w] - found[w]) + (found[w] - truth[w])).total() for w in truth)
    crossings = truth["in"].total() + truth["out"].total()
    errors = {"error": miscounted / crossings, "error_by_class": by_class / crossings}
    return {"objects": len(objects), "frames": counts.frame_count, **totals, **errors}


def measure_speed(detector: kp.Detector, args: argparse.Namespace) -> dict[str, Any]:
    """In turns, the detector alone on decoded frames, and decoding, detecting and counting."""
    threshold = detector.search().threshold
    images = [frame.image for frame in itertools.islice(kp.Clip(args.video), args.frames)]
    detector(images[0])
    width, height = images[0].size
    line = Line("line", (width / 2, 0, width / 2, height))
    alone, whole = [], []
    for _ in range(args.rounds):
        start = time.perf_counter()
        list(map(frame_finder(detector), images))
        alone.append(time.perf_counter() - start)
        start, counts = time.perf_counter(), None
        frames = each_frame(detector, kp.Clip(args.video), threshold=WEAK_SHARE * threshold)
        for found in itertools.islice(frames, len(images)):
            counts = counts or kp.Counts(found, [line], kp.Tracker(threshold))
            counts.add(found)
        whole.append(time.perf_counter() - start)
        frames.close()
    added = [round(both / bare - 1, 3) for bare, both in zip(alone, whole, strict=True)]
    return {
        "size": images[0].size,
        "frames_a_second": round(len(images) / statistics.median(whole), 1),
        "added_share": {
            "median": statistics.median(added),
            "least": min(added),
            "most": max(added),
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    clip, belt, speed = map(commands.add_parser, ("clip", "belt", "speed"))
    for command, measure in {clip: score_clip, belt: score_belt, speed: measure_speed}.items():
        command.add_argument("model")
        command.set_defaults(measure=measure)
    for command in (clip, speed):
        command.add_argument("video", type=Path)
    for command in (clip, belt):
        command.add_argument("--every", type=int, default=1)
        command.add_argument("--draw", help="an .mp4 file for the tracked video")
    clip.add_argument("counts", type=Path)
    belt.add_argument("--objects", type=int, default=200)
    belt.add_argument("--side", type=int, default=64, help="an object's longer side, in pixels")
    belt.add_argument("--grey", type=int, default=110, help="the belt's brightness")
    belt.add_argument("--seed", type=int, default=0)
    belt.add_argument("--scale", type=float)
    belt.add_argument("--sizes", type=float, nargs=2)
    speed.add_argument("--frames", type=int, default=60)
    speed.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    set_up_process()
    print(json.dumps(args.measure(kp.Detector(args.model), args)))


if __name__ == "__main__":
    main()
