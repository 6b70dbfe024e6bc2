"""Measures a detector's accuracy against the size of its objects, and plots every kept curve.

python scripts/size_curve.py chess --model runs/chess --data chess --photos 6
"""

import argparse

import numpy as np
from reporting import RESULTS

import keras_pscaps as kp
from keras_pscaps.detection.scales import SIZES
from keras_pscaps.evaluation.detection import score_photos
from keras_pscaps.files import read_json, write_json
from keras_pscaps.reporting.drawing import saved_figure

KEPT = RESULTS / "sizes.json"
FACTORS = (2 ** np.arange(-1.5, 2.1, 0.5)).round(2).tolist()
SETTINGS = {"The default, --sizes 0.5 4": SIZES, "--sizes 1 1": (1, 1)}


def measure(args: argparse.Namespace) -> dict[str, list[float]]:
    """A multiple of the right scale shows the objects at that multiple of their size."""
    detector = kp.Detector(kp.load_model(args.model))
    every = kp.load_dataset(args.data).relabelled(detector.info["class_names"]).split("validation")
    photos = every[:: max(1, len(every) // args.photos)][: args.photos]

    def map50(factor: float, sizes: tuple[float, float]) -> float:
        scale = factor * detector.info["plan"]["scale"]
        return score_photos(detector, photos, scale=scale, sizes=sizes).figures(0.5)["map50"]

    return {name: [round(map50(f, sizes), 4) for f in FACTORS] for name, sizes in SETTINGS.items()}


def plot(curves: dict[str, dict[str, list[float]]]) -> None:
    with saved_figure(RESULTS / "sizes.png", 4.2 * len(curves), 3.6) as figure:
        panels = figure.subplots(1, len(curves), sharey=True, squeeze=False)[0]
        for axes, (title, settings) in zip(panels, curves.items(), strict=True):
            axes.axvspan(*SIZES, color="0.94")
            for name, scores in settings.items():
                axes.semilogx(FACTORS, 100 * np.array(scores), "o-", label=name, base=2)
            axes.set_xticks([0.5, 1, 2, 4], ["0.5", "1", "2", "4"])
            axes.set(title=title, xlabel="Objects' size over their trained size", ylim=(0, 102))
        panels[0].set_ylabel("Box mAP at IoU 0.5 (%)")
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="the curve's title")
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", required=True, help="photos with boxes and a validation split")
    parser.add_argument("--photos", type=int, default=20, help="how many to score")
    arguments = parser.parse_args()
    kept = (read_json(KEPT) if KEPT.exists() else {}) | {arguments.name: measure(arguments)}
    write_json(KEPT, kept)
    plot(kept)
