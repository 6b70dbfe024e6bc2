import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import keras_pscaps as kp
from keras_pscaps.data.box_data import Photo
from keras_pscaps.evaluation.detection import Scorecard

NAMES = ["a", "b", "c"]


def random_case(seed, count):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 500, (count, 2))
    boxes = np.hstack([corners, corners + rng.uniform(10, 60, (count, 2))])
    labels, crowd = rng.integers(3, size=count), rng.random(count) < 0.05
    rows = rng.integers(count, size=2 * count)
    guesses = np.where(rng.random(len(rows)) < 0.8, labels[rows], rng.integers(3, size=len(rows)))
    moved = boxes[rows] + rng.uniform(-4, 4, (len(rows), 4))
    found = kp.Detections(guesses, rng.random(len(rows)), moved, NAMES, (600, 600))
    return Photo("", (600, 600), boxes, labels, np.zeros(count, bool), crowd), found


def as_coco(cases):
    coco = COCO()
    rows = [
        {"image_id": image, "category_id": label, "bbox": [*box[:2], *box[2:] - box[:2]], "area": 9}
        | {"iscrowd": int(extra >= 1), "score": extra}
        for image, parts in enumerate(cases)
        for label, box, extra in zip(*parts, strict=True)
    ]
    coco.dataset = {
        "images": [{"id": image} for image in range(len(cases))],
        "categories": [{"id": label} for label in range(3)],
        "annotations": [row | {"id": number} for number, row in enumerate(rows, 1)],
    }
    coco.createIndex()
    return coco


def test_box_figures_agree_with_pycocotools_past_100_objects():
    photos, found = zip(*map(random_case, range(3), (5, 40, 400)), strict=True)
    peer = COCOeval(
        as_coco([(p.labels, p.boxes, p.crowd) for p in photos]),
        as_coco([(f.labels, f.boxes, f.scores) for f in found]),
        "bbox",
    )
    peer.params.maxDets = [10_000]
    peer.evaluate()
    peer.accumulate()
    precision, figures = peer.eval["precision"][..., 0, 0], Scorecard(photos, found).figures(0.5)
    assert 0.2 < figures["map"] < figures["map50"] < 0.9
    assert figures["map50"] == pytest.approx(precision[0].mean(), abs=1e-6)
    assert figures["map"] == pytest.approx(precision.mean(), abs=1e-6)
    assert figures["classes"]["b"]["ap"] == pytest.approx(precision[..., 1].mean(), abs=1e-6)


def test_a_wary_threshold_gives_up_only_the_weakest_finds():
    boxes = np.array([[20 * n, 0, 20 * n + 10, 10.0] for n in range(20)])
    scores = np.array([0.9] * 16 + [0.7, 0.6, 0.5, 0.4])
    found = kp.Detections(np.zeros(20, int), scores, boxes, NAMES, (10, 400))
    assert Scorecard([Photo.of("", (10, 400), boxes, [0] * 20)], [found]).wary_threshold() == 0.6


@pytest.mark.parametrize(("clear", "expected"), [(0.9, 0.76), (0.5, 0.42), (0.1, 0.2)])
def test_the_votes_threshold_follows_the_clear_objects_and_no_false_find(clear, expected):
    boxes = np.array([[20 * n, 0, 20 * n + 10, 10.0] for n in range(20)])
    scores = np.array([clear] * 5 + [clear / 2] * 5 + [0.99] * 10)
    found = kp.Detections(np.zeros(20, int), scores, boxes, NAMES, (10, 400))
    card = Scorecard([Photo.of("", (10, 400), boxes[:10], [0] * 10)], [found])
    assert card.threshold_for_votes() == expected


def test_rates_points_and_counts_of_a_small_case():
    photo = Photo.of("", (99, 99), [[0, 0, 20, 20], [50, 50, 70, 70], [0, 50, 20, 70]], [0, 0, 1])
    boxes = np.array([[0, 0, 20, 20], [58, 58, 62, 62], [80, 0, 99, 20], [0, 50, 20, 70.0]])
    found = kp.Detections(
        np.array([0, 0, 2, 1]), np.array([0.9, 0.8, 0.7, 0.25]), boxes, NAMES, (99, 99)
    )
    card = Scorecard([photo], [found])
    figures = card.figures(0.5)
    assert (figures["precision"], figures["recall"]) == (1 / 3, 1 / 3)
    assert (figures["point_map"], figures["count_error"]) == (1, 2)
    assert card.best_threshold() == 0.25
