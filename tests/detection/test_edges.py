"""A detector whose training photos cut their objects is shown a photo's edges as it learnt them."""

import numpy as np
import pytest
from helpers import noise
from PIL import Image

from keras_pscaps.data.box_data import Photo
from keras_pscaps.detection.scaling import scaled_exactly, scaled_quickly
from keras_pscaps.detection.tiles import stitched_windows
from keras_pscaps.scenes.plan import make_plan
from keras_pscaps.windows import BEYOND, WindowGrid

GRID = WindowGrid(8, 0.5, 20)
INSIDE, ALSO_INSIDE = [40, 20, 80, 60], [120, 30, 160, 70]


@pytest.mark.parametrize(
    ("objects", "framed"),
    [
        ([INSIDE, ALSO_INSIDE], False),
        ([INSIDE, [0, 20, 30, 60]], True),
        ([INSIDE, [170, 20, 199, 60]], True),
        ([INSIDE, [90, 70, 130, 100]], True),
        ([*[INSIDE] * 19, [0, 20, 30, 60]], False),
        ([[0, 0, 200, 100]], False),
    ],
)
def test_photos_that_often_cut_one_of_several_objects_earn_a_frame(objects, framed):
    photo = Photo.of("", (100, 200), objects, [0] * len(objects))
    assert make_plan([photo], 64, 8).framed is framed


@pytest.mark.parametrize("size", [(64, 64), (61, 95), (300, 130)])
def test_a_frame_puts_grey_on_every_side_and_moves_no_window(size):
    pixels, seen = noise(size[1], size[0], 3), []

    def corner_of_each_cell(tile):
        seen.append(tile)
        return tile[::8, ::8]

    image = Image.fromarray(pixels)
    windows = stitched_windows(corner_of_each_cell, image, size, GRID, 128, framed=True)
    assert np.array_equal(windows, pixels[::8, ::8])
    for tile in seen:
        assert tile.shape[0] % 32 == tile.shape[1] % 32 == 0
        assert all(
            (rim == BEYOND).all() for rim in (tile[:8], tile[-8:], tile[:, :8], tile[:, -8:])
        )


@pytest.mark.parametrize("factor", [0.3, 0.5, 0.9, 2.5])
@pytest.mark.parametrize("scaled", [scaled_exactly, scaled_quickly])
def test_tiles_are_scaled_as_the_whole_photo_is(factor, scaled):
    image, size = Image.fromarray(noise(200, 400, 3)), (round(400 * factor), round(200 * factor))
    tiled, whole = (
        stitched_windows(lambda tile: tile[::8, ::8], image, size, GRID, side, scaled=scaled)
        for side in (96, 1280)
    )
    # Each step of the scaling rounds. A tile that was out of place would differ by tens.
    gaps = np.abs(tiled.astype(int) - whole)
    assert gaps.max() <= 2 and gaps.mean() < 0.25


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("factor", [0.1, 0.25, 0.3, 0.5, 0.7, 0.94, 1, 2.5])
def test_quick_scaling_is_within_a_grey_level_of_pillows(mode, factor):
    # It has detail down to four of the new pixels.
    coarse = noise(round(40 * factor), round(50 * factor), 3)
    image = Image.fromarray(coarse).resize((200, 160)).convert(mode)
    size = round(200 * factor), round(160 * factor)
    expected = np.atleast_3d(image.resize(size, Image.Resampling.BILINEAR)).astype(int)
    # A picture that was out of place by a quarter of a new pixel would be off by about 2.
    assert np.abs(scaled_quickly(image, size, (0, 0, *size)) - expected).mean() < 1
