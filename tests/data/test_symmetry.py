from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageDraw

from keras_pscaps.data.symmetry import keeps_classes, merged_classes, mirrored

ARROW = np.array([(0, 50), (50, 0), (50, 35), (99, 35), (99, 65), (50, 65), (50, 99)]) / 100
SHAPES = {
    "left": ARROW,
    "right": (1 - ARROW[:, 0, None]) * [1, 0] + ARROW * [0, 1],
    "up": ARROW[:, ::-1],
    "square": np.array([(0, 0), (1, 0), (1, 1), (0, 1)]),
}


def drawn(names, count=12):
    """Each shape at several sizes and places, on noise."""
    rng, images = np.random.default_rng(0), []
    labels = np.arange(count * len(names)) % len(names)
    for label in labels:
        image = Image.fromarray(rng.integers(200, 235, (48, 48, 3), "uint8"))
        corners = SHAPES[names[label]] * rng.integers(26, 34) + rng.integers(0, 14, 2)
        ImageDraw.Draw(image).polygon([*map(tuple, corners)], (150, 20, 20))
        images.append(np.asarray(image))
    return np.stack(images), labels


@pytest.mark.parametrize(
    ("names", "merged", "is_safe"),
    [(["up", "left", "square", "right"], [(1, 3)], False), (["up", "square"], [], True)],
)
def test_mirroring(names, merged, is_safe):
    assert merged_classes(*drawn(names), mirrored) == merged
    assert keeps_classes(*drawn(names), mirrored) == is_safe


def test_a_turn_merges_only_what_it_turns_into_another_class():
    turns = [partial(np.rot90, k=quarters, axes=(1, 2)) for quarters in (1, -1)]
    assert merged_classes(*drawn(["square", "up", "left"]), *turns) == [(1, 2)]
    assert merged_classes(*drawn(["square", "left", "right"]), *turns) == []


def test_a_likeness_in_one_direction_only_merges_nothing():
    turned = partial(np.rot90, axes=(1, 2))
    assert merged_classes(*drawn(["square", "up", "left"]), turned, undo=turned) == []


def test_digits_are_not_safe_to_mirror(digits):
    assert not keeps_classes(*digits, mirrored)
