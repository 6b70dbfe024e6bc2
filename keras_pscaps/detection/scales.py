"""The pyramid: at which scales a photo is searched, and how their finds become one list."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from keras_pscaps.data import boxes
from keras_pscaps.detection.peaks import Finds, one_for_each_object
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
MOST_ENLARGEMENT = 4
WEAKEST_LEVEL = 0.75
MOST_LEVELS = 32


class Level(NamedTuple):
    """One that is not `needed` is searched only if the coarser levels give a reason to.

    One reason is a find that may have smaller neighbours. For a `hopeful` level, another is that
    nothing sure has been found yet.
    """

    scale: float
    needed: bool
    hopeful: bool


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
    size: tuple[int, int], scale: float, photo_side: float | None, sizes: Sequence[float]
) -> list[Level]:
    """From the coarsest, the levels at which a photo's objects may have their trained size.

    A photo with more pixels than the training photos may show the same view more finely, or a
    wider view, or something in between. The same holds the other way for a smaller photo.
    """
    ratio = min(photo_side / math.sqrt(math.prod(size)), MOST_ENLARGEMENT) if photo_side else 1
    same_view = scale if 1 / TOLERATED <= ratio <= TOLERATED else scale * ratio
    between = 1 + math.ceil(abs(math.log2(same_view / scale)))
    middle = sorted(np.geomspace(scale, same_view, between).tolist())
    finer, coarser = extra_levels(sizes)
    scales = [middle[0] / 2**octave for octave in range(coarser, 0, -1)] + middle
    scales += [middle[-1] * 2**octave for octave in range(1, finer + 1)]
    finest_needed = same_view * 2**finer * TOLERATED
    return [Level(s, s <= finest_needed, s <= scale * TOLERATED) for s in scales]


def search_pyramid(
    search: Callable[[float], Finds], levels: list[Level], small_side: float, weighed: bool
) -> Finds:
    """Each object once. A find under `small_side` pixels in its level leads on to a finer one."""
    found: list[Finds] = []
    leads_on, is_sure = True, False
    for level in levels:
        # A finer level costs four times as much.
        if not (level.needed or leads_on or (level.hopeful and not is_sure)):
            break
        found.append(finds := search(level.scale))
        is_small = boxes.areas(finds.boxes) * level.scale**2 < small_side**2
        leads_on = bool((finds.scores[is_small] >= DOUBTFUL_SCORE).any())
        is_sure |= bool((finds.scores > SURE_SCORE).any())
    numbers = np.repeat(np.arange(len(found)), [len(finds.scores) for finds in found])
    every = Finds(*map(np.concatenate, zip(*found, strict=True)))
    if weighed:
        every = every._replace(scores=every.scores * _level_weights(found)[numbers])
    return one_for_each_object(every, numbers)


def _level_weights(found: list[Finds]) -> np.ndarray:
    """Scores are lowered on a level that shows few of the photo's objects, as false finds do."""
    evidence = np.array([np.sum(np.maximum(f.scores - DOUBTFUL_SCORE, 0) ** 3) for f in found])
    shares = np.sqrt((evidence + 1e-9) / (evidence.max() + 1e-9))
    return np.asarray(WEAKEST_LEVEL + (1 - WEAKEST_LEVEL) * shares)
