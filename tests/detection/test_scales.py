"""At which scales a detector from cut-outs searches, here and in an export's graph."""

import numpy as np
import pytest
import tensorflow as tf

from keras_pscaps.detection.search import Search
from keras_pscaps.serving.detecting import _pyramid


def search_for(scale, photo_side):
    plan = {"scale": scale, "photo_side": photo_side, "anywhere": True}
    return Search.of({"threshold": 0.5, "turns": 0, "plan": plan})


def test_objects_from_a_tenth_to_several_times_their_size_have_a_level():
    scales = np.array(search_for(0.15, 700).needed_scales((800, 600)))
    for factor in np.geomspace(0.1, 8, 30):
        assert np.abs(np.log2(scales * factor / 0.15)).min() <= 0.5


@pytest.mark.parametrize(("scale", "photo_side"), [(0.08, 3500), (1.2, 60), (2, 416)])
@pytest.mark.parametrize("size", [(64, 48), (1360, 800), (4000, 3000)])
def test_an_export_searches_the_same_levels(scale, photo_side, size):
    search = search_for(scale, photo_side)
    factors, needed = _pyramid(tf.constant(np.prod(size), tf.float64), search)
    levels = search.levels(size)
    assert factors.numpy().tolist() == pytest.approx([level.scale for level in levels])
    assert needed.numpy().tolist() == [level.needed for level in levels]
