import numpy as np
import pytest
import tensorflow as tf
from helpers import flat_images
from hypothesis import given
from hypothesis import strategies as st

import keras_pscaps as kp
from keras_pscaps.data.composites import LAYOUTS


def test_pairs_from_a_data_set_sorted_by_class():
    singles = tf.data.Dataset.from_tensor_slices(flat_images(3000, 10))
    pairs = kp.top2_pairs(singles, num_classes=10, seed=1)
    images, labels = next(pairs.batch(3000).as_numpy_iterator())
    assert images.dtype == np.uint8
    assert images.shape[1:] == (4, 12, 1)
    assert 2620 < len(images) == len(pairs) < 2780
    halves = images[:, 0, [0, -1], 0] - 1
    np.testing.assert_array_equal(labels, np.eye(10)[halves].sum(axis=1))
    assert len(np.unique(halves, axis=0)) == 90
    for other, same in ((pairs, True), (kp.top2_pairs(singles, 10, seed=2), False)):
        assert np.array_equal(next(other.batch(3000).as_numpy_iterator())[0], images) == same


@given(st.integers(1, 5), st.sampled_from(LAYOUTS), st.integers(0, 9))
def test_scenes_hold_whole_objects_where_their_boxes_say(objects, layout, seed):
    scenes = kp.make_scenes(flat_images(30, 6), 6, objects, layout, seed)
    images, labels = scenes.arrays()
    assert (labels.sum(axis=1) == objects).all()
    np.testing.assert_array_equal(images, scenes.arrays()[0])
    for image, classes, boxes in zip(images, scenes.classes, scenes.boxes, strict=True):
        for label, (left, top, right, bottom) in zip(classes, boxes, strict=True):
            assert (image[top:bottom, left:right] == label + 1).sum() == 24
    assert ((images > 0).sum() > len(images) * objects * 24) == (layout == "clutter")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_classes": 2}, "from 0 to 1"),
        ({"objects": 4}, "4 different classes"),
        ({"layout": "scatter", "canvas": 6}, "larger canvas"),
        ({"layout": "ring"}, "row, grid, scatter"),
    ],
)
def test_impossible_scenes(options, message):
    with pytest.raises(kp.InputError, match=message):
        kp.make_scenes(flat_images(9, 3), **{"num_classes": 3, **options})


def test_a_tight_canvas_is_still_filled():
    scenes = kp.make_scenes(flat_images(300, 6), 6, objects=2, layout="scatter", canvas=(4, 14))
    assert ((scenes.arrays()[0] > 0).sum(axis=(1, 2, 3)) == 48).all()
