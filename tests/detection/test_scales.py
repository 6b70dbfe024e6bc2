"""At which scales a detector from cut-outs searches, here and in an export's graph."""

import numpy as np
import pytest
from keras import ops

from keras_pscaps.detection.detections import Detections
from keras_pscaps.detection.peaks import Finds, find_peaks, one_for_each_object
from keras_pscaps.detection.scales import search_pyramid
from keras_pscaps.detection.search import Search, StreamSearch
from keras_pscaps.windows import WindowGrid


def search_for(scale, photo_side=800 * 0.75**0.5, **more):
    plan = more | {"scale": scale, "photo_side": photo_side, "anywhere": True}
    return Search.of({"threshold": 0.5, "turns": 0, "plan": plan, "grid": {"object_size": 64}})


@pytest.mark.parametrize(("size", "least", "most"), [((800, 600), 0.1, 2), ((4000, 3000), 0.3, 8)])
def test_objects_from_a_tenth_to_several_times_their_size_have_a_level(size, least, most):
    """The largest is as wide as its photo."""
    scales = np.array(search_for(0.15).needed_scales(size))
    for factor in np.geomspace(least, most, 30):
        assert np.abs(np.log2(scales * factor / 0.15)).min() <= 0.5


@pytest.mark.parametrize("width", [640, 1155, 2000, 4000])
def test_a_picture_is_searched_at_the_same_sizes_however_many_pixels_it_has(width):
    scales = search_for(0.15, 600, searched_pixels=150_000).needed_scales((width, width))
    assert np.multiply(scales, width) == pytest.approx([45, 90, 180, 360])


@pytest.mark.parametrize("scale", np.geomspace(0.4, 0.8, 9))
def test_the_smallest_objects_have_a_level_whatever_their_size_in_the_singles(scale):
    *_, before, finest = search_for(scale, 700).needed_scales((800, 600))
    assert 2.5 / 1.3 <= finest <= 2.5
    assert finest / before >= 1.3


@pytest.mark.parametrize(("size", "widths"), [((800, 600), [30, 60]), ((4, 3), [9.6])])
def test_no_level_is_too_small_for_an_object_unless_it_is_the_only_one(size, widths):
    scales = search_for(0.15).needed_scales(size)
    assert np.multiply(scales[:2], size[0]) == pytest.approx(widths)


@pytest.mark.parametrize(("scale", "photo_side"), [(0.08, 3500), (1.2, 60), (2, 416)])
@pytest.mark.parametrize("size", [(64, 48), (208, 208), (1360, 800), (4000, 3000)])
def test_an_export_searches_the_same_levels(scale, photo_side, size):
    search, pixels = search_for(scale, photo_side), np.prod(size)
    in_graph = search.levels(ops.convert_to_tensor(pixels, "float32"), ops)
    for values, expected in zip(in_graph, search.levels(pixels), strict=True):
        assert values.numpy().tolist() == pytest.approx(expected.tolist(), rel=1e-5)


@pytest.mark.parametrize(
    ("side", "scales", "needed"),
    [
        (110, [0.25, 0.5, 1, 2], 4),
        (400, [1 / 16, 1 / 8, 0.25, 0.5, 1, 2], 4),
        (300, [1 / 12, 1 / 6, 1 / 3, 3**-0.5, 1, 2], 4),
        (50, [0.25, 0.5, 1, 2, 4], 5),
    ],
)
def test_the_levels_span_the_same_view_and_the_same_scale(side, scales, needed):
    levels = Search(0.5, scale=1, photo_side=100, sizes=(0.5, 4)).levels(side**2)
    assert levels.scales.tolist() == pytest.approx(scales)
    assert levels.needed.sum() == needed


@pytest.mark.parametrize(
    ("side_in_singles", "size", "count"),
    [(400, (60, 70), 0), (400, (60, 120), 1), (400, (90, 90), 1), (680, (60, 70), 1)],
)
def test_a_whole_photo_is_an_object_only_if_the_singles_were_cropped_so(
    side_in_singles, size, count
):
    windows = np.zeros((9, 9, 7))
    windows[4, 4, 0] = 0.9
    search = search_for(64 / side_in_singles, 700)
    grid = WindowGrid(stride=8, offset=0, object_size=64)
    assert len(find_peaks(windows, grid, 0.5, size, search.frame_share).scores) == count


@pytest.mark.parametrize(("whole", "kept"), [(0.7, [0.72, 0.7]), (0.55, [0.75, 0.72])])
def test_a_whole_wins_over_a_part_that_is_only_a_little_surer(whole, kept):
    boxes = np.array([[0, 0, 100, 100], [10, 10, 50, 50], [200, 0, 210, 10]])
    finds = Finds(np.arange(3), np.array([whole, 0.75, 0.72]), boxes, np.zeros(3))
    assert one_for_each_object(finds, np.arange(3)).scores.tolist() == kept


def searched(search, sides, size=(800, 600)):
    """The finest scale searched, and the finds, if a level sees objects of 30 to 120 pixels."""
    scales = []

    def at(scale):
        scales.append(scale)
        seen = [side for side in sides if 30 <= side * scale <= 120]
        boxes = np.reshape([[2 * side, 9, 3 * side, 9 + side] for side in seen], (-1, 4))
        return Finds(np.zeros(len(seen), int), np.full(len(seen), 0.9), boxes, np.zeros(len(seen)))

    finds = search_pyramid(at, search.levels(np.prod(size)), search.small_side, weighed=False)
    return max(scales), Detections(*finds[:3], ["thing"], size[::-1])


@pytest.mark.parametrize(
    ("sides", "finest", "count"),
    [([160], 0.5, 1), ([160, 70, 40], 2, 3), ([20], 2, 1), ([], 2, 0)],
)
def test_a_small_model_searches_finer_only_with_a_reason(sides, finest, count):
    scale, found = searched(search_for(0.25, searched_pixels=150_000), sides)
    assert (scale, len(found)) == (finest, count)


@pytest.mark.parametrize(("plan", "finest"), [({}, 1), ({"small_share": 0.7}, 0.5)])
def test_a_model_keeps_its_own_bound_for_a_small_find(plan, finest):
    assert searched(search_for(0.25, searched_pixels=150_000, **plan), [96])[0] == finest


def test_a_stream_keeps_its_scale_and_takes_up_a_new_one():
    stream, scales, counts = StreamSearch(search_for(0.25), 64), [], []
    for frame in range(63):
        scale, found = searched(stream.next(), [160] + [25] * (frame > 10))
        stream.learn(found)
        scales.append(scale)
        counts.append(len(found))
    assert scales == [2] + [0.5] * 59 + [2] * 3
    assert counts == [1] * 60 + [2] * 3
