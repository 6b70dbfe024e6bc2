"""The pyramid: at which scales a photo is searched, and how their finds become one list.

As in `peaks`, a rule that an export's graph needs too takes its array functions as `xp`.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_pscaps.detection.peaks import Array, Finds, one_for_each_object
from keras_pscaps.errors import InputError

SIZES = (0.5, 4.0)
# For a detector from cut-outs, whose photos say little of the sizes to come. It enlarges a photo
# only so far, and looks for a first object in every level up to so many pixels.
ANY_SIZES, FINEST_SCALE, HOPEFUL_PIXELS = (0.1, 16.0), 2.5, 5_000_000
DOUBTFUL_SCORE = 0.3
SURE_SCORE = 0.65
_WIDEST_SIZES = (0.1, 64)
# Photos whose sides differ by less than this factor count as one size.
TOLERATED = 1.3
# A graph computes in float32, and must fall on the same side of a bound that is met exactly.
ROUNDING = 1e-5
_MOST_ENLARGEMENT = 4
_WEAKEST_LEVEL = 0.75
_MOST_LEVELS = 32


class Levels(NamedTuple):
    """Arrays, from the coarsest level. `is_worth_searching` reads `needed` and `hopeful`."""

    scales: Array
    needed: Array
    hopeful: Array

    def between(self, start: Array, end: Array) -> "Levels":
        return Levels(*(values[start:end] for values in self))


def check_sizes(sizes: Sequence[float]) -> None:
    least, most = _WIDEST_SIZES
    if np.shape(sizes) != (2,) or not least <= sizes[0] <= 1 <= sizes[1] <= most:
        raise InputError(
            f"--sizes (`sizes`) takes two factors on the trained size: one from {least} to 1, and "
            f"one from 1 to {most}. For objects that are all of another size, use --scale. "
            f"Received: {sizes!r}"
        )


def extra_levels(sizes: Sequence[float]) -> list[int]:
    """How many finer levels, and how many coarser ones, this range of sizes takes."""
    return [round(abs(math.log2(factor))) for factor in sizes]


def pyramid(
    pixels: Array,
    scale: float,
    photo_side: float | None,
    sizes: Sequence[float],
    follows_view: bool,
    xp: Any = np,
) -> Levels:
    """The levels at which the objects of a photo of so many pixels may have their trained size.

    A photo with more pixels than the training photos may show the same view more finely, or a
    wider view, or something in between. The same holds the other way for a smaller photo.

    With `follows_view`, every level is a whole number of octaves from that same view. A picture is
    then searched alike however many pixels it has.
    """
    ratio = photo_side / xp.sqrt(pixels) if photo_side else xp.ones_like(pixels)
    # These all count octaves from `scale`.
    same_view, tolerated = xp.log2(xp.minimum(ratio, _MOST_ENLARGEMENT)), math.log2(TOLERATED)
    shift = same_view - xp.floor(same_view + 0.5 + ROUNDING) if follows_view else 0
    same_view = same_view - shift
    same_view = xp.where(xp.abs(same_view) > tolerated, same_view, 0.0)
    steps = xp.ceil(xp.abs(same_view) - ROUNDING)
    finer, coarser = extra_levels(sizes)
    numbers = xp.arange(steps + (coarser + 1 + finer)) - coarser
    between, step = xp.clip(numbers, 0, steps), xp.abs(same_view) / xp.maximum(steps, 1)
    octaves = xp.minimum(same_view, 0) + between * step + (numbers - between)
    needed = octaves <= same_view + finer + tolerated
    return Levels(scale * 2 ** (octaves + shift), needed, octaves <= tolerated)


def is_worth_searching(
    levels: Levels, number: Array, found: Any, numbers: Array, small_side: float, xp: Any = np
) -> Array:
    """Whether to go on to this level. `numbers` has the level of each of the finds so far.

    A finer level costs four times as much, so one that is not needed must have a reason. One is a
    find of under `small_side` pixels in the last level, which may have smaller neighbours. For a
    hopeful level, another is that nothing sure has been found yet.
    """
    sides = (found.boxes[:, 2:] - found.boxes[:, :2]) * levels.scales[xp.maximum(number - 1, 0)]
    is_small = (numbers == number - 1) & (sides[:, 0] * sides[:, 1] < small_side**2)
    leads_on = xp.any(is_small & (found.scores >= DOUBTFUL_SCORE))
    is_hoped_for = levels.hopeful[number] & ~xp.any(found.scores > SURE_SCORE)
    return levels.needed[number] | leads_on | is_hoped_for


def weighed_by_level(scores: Array, numbers: Array, xp: Any = np) -> Array:
    """Scores are lowered on a level that shows few of the photo's objects, as false finds do."""
    on_level = xp.where(numbers[:, None] == xp.arange(_MOST_LEVELS), 1.0, 0.0)
    surplus = xp.maximum(scores - DOUBTFUL_SCORE, 0) ** 3
    evidence = xp.sum(on_level * surplus[:, None], axis=0) + 1e-9
    shares = xp.sum(on_level * xp.sqrt(evidence / xp.max(evidence)), axis=1)
    return scores * (_WEAKEST_LEVEL + (1 - _WEAKEST_LEVEL) * shares)


def search_pyramid(
    search: Callable[[float], Finds], levels: Levels, small_side: float, weighed: bool
) -> Finds:
    """Each object once, best first, as `search` gives them for one scale."""
    found = search(float(levels.scales[0]))
    numbers = np.zeros(len(found.scores), int)
    for number in range(1, len(levels.scales)):
        if not is_worth_searching(levels, number, found, numbers, small_side):
            break
        new = search(float(levels.scales[number]))
        found = Finds(*map(np.concatenate, zip(found, new, strict=True)))
        numbers = np.append(numbers, np.full(len(new.scores), number))
    if weighed:
        found = found._replace(scores=weighed_by_level(found.scores, numbers))
    return one_for_each_object(found, numbers) if numbers.any() else found
