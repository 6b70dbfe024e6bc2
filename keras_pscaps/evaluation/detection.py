"""A detector's scores on photos with boxes."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from keras_pscaps.data.box_data import BoxData, Photo
from keras_pscaps.detection.detections import Detections
from keras_pscaps.detection.detector import Detector
from keras_pscaps.errors import InputError
from keras_pscaps.evaluation.matching import FALSE, IOUS, Ranking, box_fit, match, point_fit
from keras_pscaps.machine import two_at_a_time

# Average precision takes finds from this score up, and not only those that reach the threshold.
LOWEST_SCORE = 0.05
USUAL_THRESHOLD = 0.35
_THRESHOLDS = np.arange(20, 81) / 100
_F1_PLATEAU, _F1_FOR_WARINESS = 0.005, 0.06
_CLEAR_QUANTILE, _SHARE_OF_A_CLEAR_SCORE = 0.75, 0.84
_BY_POINT = len(IOUS)
_MEAN_FIGURES = {"map50": "ap50", "map": "ap", "point_map": "point_ap"}


class Scorecard:
    """Each photo's finds, matched to its true objects."""

    def __init__(self, photos: Sequence[Photo], found: Sequence[Detections]) -> None:
        self.photos = photos
        self.found = [finds[np.argsort(-finds.scores, kind="stable")] for finds in found]
        self.class_names = found[0].class_names
        self.objects = np.bincount(
            np.concatenate([photo.labels[photo.counted] for photo in photos]),
            minlength=len(self.class_names),
        )
        # For each find and each of the IoUs, and then by point: 1 right, 0 false, -1 not counted.
        self.verdicts = list(map(_verdicts, photos, self.found))
        scores = np.concatenate([finds.scores for finds in self.found])
        order = np.argsort(-scores, kind="stable")
        self._scores, self._verdicts = scores[order], np.concatenate(self.verdicts)[order]
        self._labels = np.concatenate([finds.labels for finds in self.found])[order]

    def ranking(self, label: int, column: int = 0) -> Ranking:
        rows = (self._labels == label) & (self._verdicts[:, column] >= 0)
        return Ranking(self._scores[rows], self._verdicts[rows, column], int(self.objects[label]))

    def figures(self, threshold: float) -> dict[str, Any]:
        miscounts = np.abs([self._miscounts(i, threshold) for i in range(len(self.photos))])
        classes: dict[str, dict[str, Any]] = {
            name: {
                "objects": int(self.objects[label]),
                **self._average_precisions(label),
                **self._rates(threshold, label),
                "count_error": float(miscounts[:, label].mean()),
            }
            for label, name in enumerate(self.class_names)
            if self.objects[label] or miscounts[:, label].any()
        }
        scored = [figures for figures in classes.values() if figures["objects"]]
        means = {
            mean: sum(figures[key] for figures in scored) / len(scored) if scored else None
            for mean, key in _MEAN_FIGURES.items()
        }
        return {
            **means,
            **self._rates(threshold),
            "point_f1": self._rates(threshold, column=_BY_POINT)["f1"],
            "count_error": float(miscounts.sum(axis=1).mean()),
            "threshold": threshold,
            "photos": len(self.photos),
            "objects": int(self.objects.sum()),
            "classes": classes,
        }

    def best_threshold(self) -> float:
        """Of the thresholds that come close to the best F1, the nearest to the usual one."""
        close = self._thresholds_within(_F1_PLATEAU)
        return float(close[np.abs(close - USUAL_THRESHOLD).argmin()])

    def wary_threshold(self) -> float:
        """The highest that costs little F1, for made scenes.

        Real photos hide less of their objects than those do, and have far more look-alikes.
        """
        return float(self._thresholds_within(_F1_FOR_WARINESS).max())

    def threshold_for_votes(self) -> float:
        """A little under the score of an object in clear view, for made scenes.

        Their F1 would ask for less, to keep the hidden objects and the poor photos among them.
        """
        right = self._scores[self._verdicts[:, 0] == 1]
        if not len(right):
            return self.wary_threshold()
        wanted = _SHARE_OF_A_CLEAR_SCORE * np.quantile(right, _CLEAR_QUANTILE)
        return float(_THRESHOLDS[np.abs(_THRESHOLDS - wanted).argmin()])

    def _thresholds_within(self, loss: float) -> np.ndarray:
        f1 = np.array([self._rates(threshold)["f1"] or 0 for threshold in _THRESHOLDS])
        return _THRESHOLDS[f1 >= f1.max() - loss]

    def mistakes(self, index: int, threshold: float) -> tuple[np.ndarray, np.ndarray]:
        """In one photo, the rows of the objects that were missed, and those of the false finds."""
        photo, finds = self.photos[index], self.found[index]
        finds = finds[finds.scores >= threshold]
        claimed = match(_same_class(finds, photo) * box_fit(finds.boxes, photo), IOUS[0], photo)
        return np.setdiff1d(np.flatnonzero(photo.counted), claimed), np.flatnonzero(
            claimed == FALSE
        )

    def confusions(self, threshold: float) -> Counter[tuple[int, int]]:
        """Counts of (true class, class found there). `FALSE` stands for nothing."""
        counts: Counter[tuple[int, int]] = Counter()
        for photo, every in zip(self.photos, self.found, strict=True):
            finds = every[every.scores >= threshold]
            claimed = match(box_fit(finds.boxes, photo), IOUS[0], photo)
            for label, row in zip(finds.labels.tolist(), claimed, strict=True):
                if row == FALSE or photo.counted[row]:
                    counts[FALSE if row == FALSE else int(photo.labels[row]), label] += 1
            missed = np.setdiff1d(np.flatnonzero(photo.counted), claimed)
            counts.update((label, FALSE) for label in photo.labels[missed].tolist())
        return counts

    def _miscounts(self, index: int, threshold: float) -> np.ndarray:
        photo, finds, size = self.photos[index], self.found[index], len(self.class_names)
        counted = (finds.scores >= threshold) & (self.verdicts[index][:, 0] >= 0)
        return np.bincount(finds.labels[counted], minlength=size) - np.bincount(
            photo.labels[photo.counted], minlength=size
        )

    def _average_precisions(self, label: int) -> dict[str, float | None]:
        if not self.objects[label]:
            return dict.fromkeys(_MEAN_FIGURES.values())
        *by_iou, by_point = (
            float(self.ranking(label, column).precisions().mean())
            for column in range(len(IOUS) + 1)
        )
        return {"ap50": by_iou[0], "ap": float(np.mean(by_iou)), "point_ap": by_point}

    def _rates(
        self, threshold: float, label: int | None = None, column: int = 0
    ) -> dict[str, float | None]:
        rows = (self._scores >= threshold) & (self._verdicts[:, column] >= 0)
        rows &= label is None or self._labels == label
        right, found = int(self._verdicts[rows, column].sum()), int(rows.sum())
        objects = int(self.objects.sum() if label is None else self.objects[label])
        return {
            "precision": right / found if found else None,
            "recall": right / objects if objects else None,
            "f1": 2 * right / (found + objects) if found + objects else None,
        }


def _same_class(finds: Detections, photo: Photo) -> np.ndarray:
    return finds.labels[:, None] == photo.labels


def _verdicts(photo: Photo, finds: Detections) -> np.ndarray:
    same = _same_class(finds, photo)
    fit = same * box_fit(finds.boxes, photo)
    claims = [match(fit, least, photo) for least in IOUS]
    claims.append(match(same * point_fit(finds.points, photo), 1, photo))
    # `FALSE` picks the last entry.
    return np.append(np.where(photo.counted, 1, -1), 0)[np.stack(claims, axis=1)]


def score_photos(
    detector: Detector, photos: Sequence[Photo], lowest: float = LOWEST_SCORE, **options: Any
) -> Scorecard:
    find = partial(detector, threshold=min(lowest, LOWEST_SCORE), every_page=False, **options)
    return Scorecard(photos, [x for (x,) in two_at_a_time(find, [photo.file for photo in photos])])


def evaluate_detector(
    model: Any,
    data: BoxData,
    *,
    split: str | None = None,
    threshold: float | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Scores a detector, in fractions. `model` and `options` are as in `detect`.

    `map50` is the box mAP at IoU 0.5, `map` its mean over IoU 0.5 to 0.95, and `point_map` takes a
    centre inside the true box as right. `precision`, `recall` and `f1` are at IoU 0.5 and the
    threshold, and `point_f1` is the F1 by centre. `count_error` is the mean over photos of each
    class's miscount, summed. `classes` has figures for each class.
    """
    if not isinstance(data, BoxData):
        raise InputError("A detector is scored on photos with boxes, from `load_dataset`.")
    detector = model if isinstance(model, Detector) else Detector(model)
    threshold = detector.search(threshold=threshold).threshold
    photos = data.relabelled(detector.info["class_names"]).split(split or data.scored_split)
    return score_photos(detector, photos, threshold, **options).figures(threshold)


def calibrate_detector(model: Any, data: BoxData) -> float:
    detector = Detector(model)
    photos = data.relabelled(detector.info["class_names"]).split("validation")
    return score_photos(detector, photos).best_threshold()
