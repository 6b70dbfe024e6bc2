"""From first guesses to each object's whole region.

Two small classifiers learn "object or background" from all the photos, so they outvote the guesses
that were wrong. One reads coarse features, which know what a thing is but blur its edge, and the
other reads fine ones. Each photo's own colours then move its region to the object's edge, and the
classifiers learn again from those regions.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import keras
import numpy as np
from scipy import ndimage

from keras_pscaps.data.outlines import colour_numbers, commonness
from keras_pscaps.labelling.features import Look, to_coarse, to_fine
from keras_pscaps.labelling.seeds import NO_OBJECT, distinctness

_ROUNDS = 3
_CELLS_TO_LEARN_FROM = 90_000
_HIDDEN_UNITS = 32
_SURE_ODDS = 3.0
_EDGE_SHARE = 0.35
_COARSE_LEEWAY = 3.0


class Region(NamedTuple):
    """A mask on the finest grid, and how clearly it stands out in its photo, from 0 to 1."""

    mask: np.ndarray
    clarity: float


def find_regions(looks: Sequence[Look], labels: np.ndarray) -> list[Region]:
    """A photo labelled `NO_OBJECT` only teaches what background is. Its region means nothing."""
    seeds = [np.maximum(to_fine(seed), 0) for seed in distinctness(looks, labels)]
    seeds = [seed / max(seed.max(), 1e-9) for seed in seeds]
    regions = [Region(_part_with(seed > 0.6, seed == seed.max()), 1) for seed in seeds]
    for turn in range(_ROUNDS):
        masks = [r.mask & (label != NO_OBJECT) for r, label in zip(regions, labels, strict=True)]
        fine = _learn([look.fine for look in looks], masks, has_edges=turn > 0)
        coarse = _learn([look.coarse for look in looks], [*map(to_coarse, masks)], has_edges=False)
        regions = [
            _region(fine(look.fine), to_fine(coarse(look.coarse)), seed, look.pixels)
            for look, seed in zip(looks, seeds, strict=True)
        ]
    return regions


def _learn(
    maps: list[np.ndarray], masks: list[np.ndarray], has_edges: bool
) -> Callable[[np.ndarray], np.ndarray]:
    """Returns a function from features to log odds.

    Unless the masks follow real edges, the cells around them teach nothing.
    """
    rng, count = np.random.default_rng(0), _CELLS_TO_LEARN_FROM // len(maps) // 3
    features, targets = [], []
    for own, mask in zip(maps, masks, strict=True):
        distance = ndimage.distance_transform_edt(~mask) if mask.any() else np.full(mask.shape, 1e9)
        reach = np.sqrt(mask.sum()) / 2
        near = (distance > 1) & (distance <= reach) if has_edges else distance > reach
        for cells, target in ((mask, 1), (near, 0), (distance > reach, 0)):
            if cells.any():
                rows, columns = rng.choice(np.argwhere(cells), count).T
                features.append(own[rows, columns].astype(np.float32))
                targets.append(np.full(count, target, "float32"))
    x = np.concatenate(features)
    mean, spread = x.mean(axis=0), x.std(axis=0)
    spread = np.maximum(spread, 0.1 * np.median(spread)) + 1e-20
    hidden, bias, output, offset = _fit((x - mean) / spread, np.concatenate(targets))
    hidden = hidden / spread[:, None]
    bias = bias - mean @ hidden
    return lambda own: np.maximum(own.astype(np.float32) @ hidden + bias, 0) @ output[:, 0] + offset


def _fit(features: np.ndarray, targets: np.ndarray) -> list[np.ndarray]:
    def dense(units: int, activation: str | None) -> keras.Layer:
        start = keras.initializers.GlorotUniform(seed=0)
        return keras.layers.Dense(units, activation, kernel_initializer=start, dtype="float32")

    order = np.random.default_rng(0).permutation(len(targets))
    model = keras.Sequential([dense(_HIDDEN_UNITS, "relu"), dense(1, None)])
    model.compile(keras.optimizers.Adam(2e-3), keras.losses.BinaryCrossentropy(from_logits=True))
    model.fit(features[order], targets[order], batch_size=512, shuffle=False, verbose=0)
    return model.get_weights()


def _region(fine: np.ndarray, coarse: np.ndarray, seed: np.ndarray, pixels: np.ndarray) -> Region:
    fine = ndimage.gaussian_filter(fine, 0.7)
    log_odds = np.minimum(fine, coarse + _COARSE_LEEWAY)
    parts, count = ndimage.label(log_odds > 0)
    if not count:
        return Region(parts > 0, 0)
    numbers = np.arange(1, count + 1)
    strengths = np.sqrt(ndimage.sum_labels(log_odds**2, parts, numbers))
    strengths *= 0.3 + ndimage.maximum(seed, parts, numbers)
    mask = parts == 1 + strengths.argmax()
    # The odds fade over some cells beyond an edge, so the edge lies part of the way up.
    over_edge = np.minimum(log_odds, fine - _EDGE_SHARE * np.percentile(fine[mask], 90))
    mask = _to_colour_edges(_part_with(over_edge >= 0, mask), over_edge, pixels)
    rivals = np.where(ndimage.sum_labels(mask, parts, numbers) > 0, 0, strengths)
    sureness = np.mean(np.clip(np.minimum(fine, coarse)[mask] / _SURE_ODDS, 0, 1))
    return Region(mask, float(sureness * (1 - rivals.max() / strengths.max()) ** 0.5))


def _to_colour_edges(mask: np.ndarray, log_odds: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    colours = colour_numbers(pixels)
    for _ in range(2):
        distance, reach = ndimage.distance_transform_edt(~mask), 2 + np.sqrt(mask.sum()) / 2
        around = (distance > reach / 3) & (distance <= 1.5 * reach)
        if not around.any():
            break
        by_colour = np.log(
            (commonness(colours, mask) + 1e-4) / (commonness(colours, around) + 1e-4)
        )
        both = np.clip(log_odds, -_SURE_ODDS, _SURE_ODDS)
        both = both + np.clip(by_colour, -_SURE_ODDS - 1, _SURE_ODDS + 1)
        likely = ndimage.binary_fill_holes(
            (ndimage.gaussian_filter(both, 0.6) > 0) & (distance <= reach)
        )
        likely = ndimage.binary_opening(likely, np.ones((2, 2)))
        if not (likely & mask).any():
            break
        mask = _part_with(likely, mask)
    return mask


def _part_with(cells: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The connected part of `cells` that holds the most of the `wanted` ones."""
    parts, _ = ndimage.label(cells)
    return cells & (parts == np.bincount(parts[wanted & cells], minlength=1).argmax())
