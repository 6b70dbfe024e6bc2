"""Running an export beside the model that it was made from. Each check returns what it saw."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_pscaps.data import boxes
from keras_pscaps.data.box_data import Photo
from keras_pscaps.detection.detections import Detections
from keras_pscaps.errors import ExportError
from keras_pscaps.evaluation.classification import single_accuracy
from keras_pscaps.evaluation.detection import Scorecard
from keras_pscaps.inference import Runner
from keras_pscaps.serving.job import Served
from keras_pscaps.serving.samples import Sample, as_png

_SCORE_TOLERANCE = 1e-3
# Resizing rounds differently in a graph, which moves a detector's scores a little.
_FIND_TOLERANCE = 0.05
_MOST_UNMATCHED = 0.05
# Rounding to 8 bits moves scores far, but an export that loses this share is broken.
_MOST_LOST_IN_INT8 = 0.5
_NOT_WRITTEN = "It was not written. Try another --format (`format`)."


@contextmanager
def exact_arithmetic() -> Iterator[None]:
    """Recent GPUs round float32 products to TF32 by default, which an export on a CPU does not."""
    settings = tf.config.experimental
    was_on = settings.tensor_float_32_execution_enabled()
    settings.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        settings.enable_tensor_float_32_execution(was_on)


def served_finds(served: Served, inputs: np.ndarray, like: Detections) -> Detections:
    outputs = served(inputs)
    parts: dict[str, Any] = {
        key: outputs[key][0, : outputs["count"][0]] for key in ("labels", "scores", "boxes")
    }
    return replace(like, angles=None, **parts)


def check_finds(
    expected: Sequence[Detections],
    found: Sequence[Detections],
    threshold: float,
    int8: bool,
    way: str = "The export",
) -> None:
    """`way` names what gave `found`."""
    total, clear = sum(map(len, expected)), threshold + _FIND_TOLERANCE
    tolerance = 1 if int8 else _FIND_TOLERANCE
    pairs = list(zip(expected, found, strict=True))
    missed = sum(_count_unmatched(one, other, 1) for one, other in pairs)
    unmatched = sum(
        _count_unmatched(one[one.scores >= clear], other, tolerance)
        for pair in pairs
        for one, other in (pair, pair[::-1])
    )
    # One tie between two classes, broken the other way, leaves a find unmatched on each side.
    allowed = _MOST_LOST_IN_INT8 * total if int8 else _MOST_UNMATCHED * 2 * total
    if unmatched > max(allowed, min(2, total // 3)) or 0 < total == missed:
        raise ExportError(
            f"{way} differs from `detect` in {max(unmatched, missed)} finds, on photos where "
            f"`detect` finds {total} objects. {_NOT_WRITTEN}"
        )


def _count_unmatched(finds: Detections, others: Detections, tolerance: float) -> int:
    is_twin = (
        (boxes.iou(finds.boxes, others.boxes) > 0.5)
        & (finds.labels[:, None] == others.labels)
        & (np.abs(finds.scores[:, None] - others.scores) <= tolerance)
    )
    return int(np.sum(~is_twin.any(axis=1)))


def agreement(expected: Sequence[Detections], found: Sequence[Detections]) -> str:
    if not (total := sum(map(len, expected))):
        return (
            "The export runs, but there was no object to check it on. Give --data (`data`) some "
            "photos."
        )
    return (
        f"Checked against `detect` on {len(expected)} photo(s): it finds {total} object(s), and "
        f"the export finds {sum(map(len, found))}."
    )


def cost_in_map(
    samples: Sequence[Sample], expected: Sequence[Detections], found: Sequence[Detections]
) -> str:
    photos = [
        sample.truth or Photo.of("", finds.size, finds.boxes, finds.labels)
        for sample, finds in zip(samples, expected, strict=True)
    ]
    before, after = (Scorecard(photos, finds).figures(0)["map50"] for finds in (expected, found))
    if before is None:
        return "The cost of int8 is unknown, as these photos show no object. Give --data others."
    truth = (
        "their boxes" if samples[0].truth else "the boxes that `detect` finds, as they have none"
    )
    return (
        f"int8 costs {100 * (before - after):.1f} points of box mAP: `detect` scores "
        f"{100 * before:.1f} and the export {100 * after:.1f}, at the export's threshold. That is "
        f"on {len(samples)} photo(s), against {truth}."
    )


def check_classifier(
    served: Served,
    model: keras.Model,
    images: np.ndarray,
    labels: np.ndarray | None,
    int8: bool,
    as_files: bool,
) -> str:
    expected = Runner(model)(images)
    scores = np.concatenate([served(image[None])["scores"] for image in images])
    if int8 and labels is not None:
        before, after = (100 * single_accuracy(x, labels) for x in (expected, scores))
        cost = (
            f"int8 costs {before - after:.1f} points of accuracy: the model scores {before:.1f} "
            f"and the export {after:.1f}, on {len(images)} image(s)."
        )
        if after < before * (1 - _MOST_LOST_IN_INT8):
            raise ExportError(f"{cost} It was not written. Leave --int8 (`int8`) out.")
        return cost
    error = _score_error(scores, expected, "The export's scores")
    if as_files:
        files = np.array([as_png(image) for image in images], object)
        _score_error(served(files)["scores"], expected, "The scores of `classify_bytes`")
    return f"Checked on {len(images)} image(s): its scores are within {error:.0e} of the model's."


def _score_error(scores: np.ndarray, expected: np.ndarray, name: str) -> float:
    error = np.abs(scores - expected).max()
    # A user's own network may give logits of any size.
    if not error <= _SCORE_TOLERANCE * max(1, np.abs(expected).max()):
        raise ExportError(f"{name} are off by up to {error:.2g}. {_NOT_WRITTEN}")
    return float(error)
