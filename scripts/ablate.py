"""Trains `ps` briefly under the tuned recipe, and again without each of its main choices.

It goes on from the trials already in its file.

    TF_ENABLE_ONEDNN_OPTS=1 python scripts/ablate.py
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import trials
from reporting import RESULTS
from reporting.pretrained import blank_score

import keras_pscaps as kp
from keras_pscaps.files import read_json, write_json

# Each row sets these fields back to the paper's values.
CHOICES = {
    "The tuned recipe": (),
    "Adam, not Muon": ("optimizer",),
    "The paper's margins": ("positive_margin", "negative_margin"),
    "No gain": ("ps_gain",),
    "No contrast gate": ("flat_contrast",),
    "No canvas": ("canvas",),
}
STEPS = 500
SCENES = 1000


def measure(model: keras.Model, data: kp.ImageData) -> dict[str, float]:
    options: dict[str, Any] = {"split": "validation", "limit": SCENES, "threshold": 0.5}
    (scattered,) = kp.evaluate_scenes(model, data, [1], layout="scatter", canvas=84, **options)
    (row,) = kp.evaluate_scenes(model, data, [5], **options)
    return {
        **kp.evaluate(model, data, split="validation"),
        "scattered": scattered["top_k"],
        "exact_set_5": row["exact_set"],
        "blank": blank_score(model, data.input_shape[2]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    trials.add_data_option(parser)
    parser.add_argument("--precision", default="float32", help="or mixed_bfloat16")
    parser.add_argument("--out", type=Path, default=RESULTS / "ablation.json")
    args = parser.parse_args()
    data, paper = trials.load_data(args.data_dir), kp.get_recipe("paper")
    done = read_json(args.out) if args.out.exists() else {}
    for name in [name for name in CHOICES if name not in done]:
        undone = {field: getattr(paper, field) for field in CHOICES[name]}
        recipe = replace(kp.get_recipe("tuned"), **undone)
        config = kp.TrainConfig("fashion_mnist", recipe=recipe, precision=args.precision)
        start = time.perf_counter()
        scores = measure(trials.train_briefly(config, data, STEPS), data)
        seconds = round(time.perf_counter() - start)
        done[name] = {"scores": scores, "precision": args.precision, "seconds": seconds}
        write_json(args.out, done)
        print(name, done[name], flush=True)


if __name__ == "__main__":
    main()
