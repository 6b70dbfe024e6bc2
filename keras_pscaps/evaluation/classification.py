"""Accuracy on single images, on the paper's pairs, and on scenes of any number of objects."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_pscaps.data.box_data import BoxData
from keras_pscaps.data.composites import Scenes, make_scenes
from keras_pscaps.data.image_data import ImageData
from keras_pscaps.data.split import Split, as_split, class_numbers
from keras_pscaps.errors import InputError, check_count
from keras_pscaps.explain.locating import names_and_threshold
from keras_pscaps.inference import Runner
from keras_pscaps.models.class_order import class_names_of
from keras_pscaps.models.info import has_fixed_size, info_or_defaults, require_any_size
from keras_pscaps.models.parts import count_classes

CONFIDENT_SCORE = 0.5
MOST_PAIRINGS = 10_000


def singles_for(model: keras.Model, data: Any, split: str = "test") -> Split:
    """Single-object images with integer labels, numbered as the model numbers its classes."""
    names = info_or_defaults(model)["class_names"]
    if hasattr(data, "element_spec") and (folders := class_names_of(data)):
        singles = as_split(data)
        if {*folders} <= {*names}:
            labels = class_numbers(singles.labels, len(folders))
            data = ImageData(folders, {split: Split(singles.images, labels)})
        else:
            data = singles
    singles = data.relabelled(names).split(split) if isinstance(data, ImageData) else as_split(data)
    return Split(singles.images, class_numbers(singles.labels, len(names)))


def scenes_for(model: keras.Model, singles: Split, objects: int = 2, **options: Any) -> Scenes:
    """`make_scenes` for a model, which must be able to take them."""
    if objects > 1 or options.get("layout") in ("scatter", "clutter"):
        require_any_size(model, "Top-2" if objects == 2 else "Scoring scenes")
    return make_scenes(singles, count_classes(model), objects, **options)


def score_gap(scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For multi-hot labels, each row's lowest present score and highest absent score."""
    present = labels > 0.5
    weakest = np.where(present, scores, np.inf).min(axis=1)
    return weakest, np.where(present, -np.inf, scores).max(axis=1)


def top2_accuracies(scores: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    weakest, rival = score_gap(scores, labels)
    correct = weakest > rival
    confident = correct & (weakest >= CONFIDENT_SCORE)
    return {"ta": float(correct.mean()), "tca": float(confident.mean())}


def single_accuracy(scores: np.ndarray, labels: np.ndarray) -> float:
    return float((scores.argmax(axis=1) == labels).mean())


def evaluate(
    model: keras.Model, data: Any, labels: Any = None, *, split: str | None = None, seed: int = 0
) -> dict[str, Any]:
    """Returns the paper's `sa`, `ta` and `tca`, or for `BoxData` what `evaluate_detector` does.

    Args:
        model: A model that takes any image size.
        data: `ImageData`, a `tf.data.Dataset` of single images, `(images, labels)`, or images.
        labels: The labels, if `data` is the images alone.
        split: Which split of a loaded data set. Defaults to the test split.
        seed: Fixes the pairs.
    """
    if isinstance(data, BoxData):
        from keras_pscaps.evaluation.detection import evaluate_detector

        return evaluate_detector(model, data, split=split)
    singles = singles_for(model, data if labels is None else (data, labels), split or "test")
    pairs, scorer = scenes_for(model, singles, seed=seed), Runner(model)
    return {
        "sa": single_accuracy(scorer(singles.images), singles.labels),
        **top2_accuracies(scorer(pairs.images), pairs.labels),
    }


def evaluate_pair_seeds(
    model: keras.Model, data: Any, seeds: int = 5, *, split: str = "test"
) -> dict[str, dict[str, Any]]:
    """TA and TCA over several pairings: `values`, their `mean`, and its 95% `interval`.

    The interval is Student's, and covers the choice of pairs alone: not the test set's sampling,
    nor the training seed.
    """
    from scipy import stats

    check_count("seeds", seeds, minimum=2, maximum=MOST_PAIRINGS)
    singles, scorer = singles_for(model, data, split), Runner(model)
    pairings = (scenes_for(model, singles, seed=seed) for seed in range(seeds))
    runs = [top2_accuracies(scorer(pairs.images), pairs.labels) for pairs in pairings]
    summary = {}
    for key in ("ta", "tca"):
        values = [run[key] for run in runs]
        mean, reach = np.mean(values), stats.t.ppf(0.975, seeds - 1) * stats.sem(values)
        summary[key] = {
            "values": values,
            "mean": float(mean),
            "interval": [float(mean - reach), float(mean + reach)],
        }
    return summary


def evaluate_scenes(
    model: keras.Model,
    data: Any,
    objects: Sequence[int] = (1, 2, 3, 5),
    *,
    layout: str = "row",
    canvas: int | tuple[int, int] | None = None,
    threshold: float | None = None,
    split: str = "test",
    limit: int | None = None,
    seed: int = 0,
) -> list[dict[str, Any]]:
    """Returns a row for each number of objects k, from at most `limit` scenes.

    `top_k` is how often the k highest scores are the k classes. `exact_set` is how often the
    classes that reach `threshold`, by default the model's own, are exactly those, with k unknown.
    """
    _, threshold = names_and_threshold(model, threshold)
    singles, scorer, rows = singles_for(model, data, split), Runner(model), []
    for count in objects:
        scenes = scenes_for(model, singles, count, layout=layout, canvas=canvas, seed=seed)
        sample = scenes.sample(limit, seed)
        weakest, rival = score_gap(scorer(sample.images), sample.labels)
        rows.append({
            "objects": count,
            "layout": layout,
            "scenes": len(sample),
            "top_k": float((weakest > rival).mean()),
            "exact_set": float(((weakest >= threshold) & (rival < threshold)).mean()),
            "threshold": threshold,
        })  # fmt: skip
    return rows


def calibrate_threshold(
    model: keras.Model,
    data: Any,
    max_objects: int = 5,
    *,
    layout: str = "row",
    limit: int | None = 1000,
    seed: int = 0,
) -> float:
    """The threshold with the best mean exact-set accuracy on scenes of 1 to `max_objects`.

    `data` must be held-out training images; of an `ImageData`, the validation split is used.
    On `BoxData` it is a detector's threshold with the best F1. Store the result with
    `set_threshold`.
    """
    check_count("max_objects", max_objects)
    if isinstance(data, BoxData):
        from keras_pscaps.evaluation.detection import calibrate_detector

        return calibrate_detector(model, data)
    singles, scorer = singles_for(model, data, "validation"), Runner(model)
    most = 1 if has_fixed_size(model) else min(max_objects, len(np.unique(singles.labels)))
    if not most:
        raise InputError("There are no held-out images to calibrate on.")
    candidates = np.arange(1, 100) / 100
    accuracy = np.zeros(len(candidates))
    for count in range(1, most + 1):
        scenes = scenes_for(model, singles, count, layout=layout, seed=seed).sample(limit, seed)
        weakest, rival = (x[:, None] for x in score_gap(scorer(scenes.images), scenes.labels))
        accuracy += ((weakest >= candidates) & (rival < candidates)).mean(axis=0)
    best = candidates[accuracy == accuracy.max()]
    return float(best[len(best) // 2])
