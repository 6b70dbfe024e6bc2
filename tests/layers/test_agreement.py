"""Votes for whole objects: their loss, and what agreement makes of them."""

import numpy as np
import pytest
from helpers import to_numpy

import keras_pscaps as kp
from keras_pscaps.detection.peaks import find_peaks, one_for_each_object
from keras_pscaps.windows import WindowGrid

GRID = WindowGrid(8, 0.5, 48)
BOXES = np.array([[16, 24, 64, 72], [64, 24, 112, 72]], float)


def votes_for(placed, labels):
    """Every place in the ellipse of each box votes for it."""
    places = GRID.offset + GRID.stride * np.stack(np.mgrid[:14, :18][::-1], axis=-1)
    votes = np.zeros((14, 18, 6), "float32")
    for box, label in zip(placed, labels, strict=True):
        steps, sides = (box[:2] + box[2:]) / 2 - places, box[2:] - box[:2]
        inside = ((2 * steps / sides) ** 2).sum(-1) < 1
        votes[inside, label] = 1
        votes[inside, 2:4], votes[inside, 4:] = steps[inside] / GRID.step_unit, np.log(sides / 48)
    return votes


def finds_in(votes):
    maps = to_numpy(kp.Agreement(8, 0.5, 48)(votes[None]))[0]
    scores = maps[..., :2]
    windows = np.dstack([scores.max(-1), scores.argmax(-1), maps[..., 2:], scores[..., 0]])
    return one_for_each_object(find_peaks(windows, GRID, 0.2, (144, 112)))


def test_touching_objects_are_two_finds_with_the_boxes_that_were_voted_for():
    finds = finds_in(votes_for(BOXES, [0, 1]))
    assert finds.boxes[np.argsort(finds.labels)] == pytest.approx(BOXES, abs=0.1)
    assert finds.scores.min() > 0.9


def test_a_half_hidden_object_is_found_and_one_sure_place_is_not():
    votes = votes_for(BOXES[:1], [0])
    votes[6:, :, :2], votes[11, 14, 1] = 0, 1
    finds = finds_in(votes)
    assert finds.boxes == pytest.approx(BOXES[:1], abs=0.1)
    assert 0.4 < finds.scores[0] < 0.9 * finds_in(votes_for(BOXES[:1], [0])).scores[0]


def test_sure_places_that_disagree_on_the_box_are_no_find():
    votes = votes_for(BOXES[:1], [0])
    votes[..., 2:] += np.random.default_rng(0).normal(size=(14, 18, 4)) * [2, 2, 0.3, 0.3]
    assert finds_in(votes).scores.max(initial=0) < 0.3


@pytest.mark.parametrize(("naming_window", "share"), [(3, 0), (5, 16 / 25)])
def test_the_places_of_the_naming_window_share_out_the_support(naming_window, share):
    votes = votes_for(np.array([[24, 24, 88, 88]]), [1])
    votes[6:9, 6:9, :2] = 1, 0
    layer = kp.Agreement.from_config(kp.Agreement(8, 0.5, 48, 7, naming_window).get_config())
    scores = to_numpy(layer(votes[None]))[0, 7, 7, :2]
    assert scores[1] / scores.sum() == pytest.approx(share, abs=1e-4)


def test_the_loss_is_zero_only_for_the_right_votes():
    objects = np.column_stack([BOXES, [0, 1]])[None].astype("float32")

    def loss(placed, labels):
        return float(kp.VoteLoss(8, 0.5, 48)(objects, votes_for(placed, labels)[None]))

    assert loss(BOXES, [0, 1]) == pytest.approx(0, abs=1e-3)
    assert min(loss(BOXES, [1, 1]), loss(BOXES + 4, [0, 1]), loss(BOXES[:1], [0])) > 0.2
