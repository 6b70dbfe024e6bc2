"""Roughly where each photo's object is, from all the photos together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from keras_pscaps.cutouts.places import Look, heaviest_part, learn_objects, rim

NO_OBJECT = -1
_PEERS, _OTHERS = 6, 10
_MOST_BACKGROUND_PLACES = 5000
_SHARE_OF_PEAK = 0.45
_FEW_PHOTOS, _IN_DOUBT = range(3, 17), 0.3
# A guess is a stage, such as a board or a tray, if it takes this much of the photo, and what is new
# on it takes this little of it and moves this far, as a share of its side.
_STAGE_AREA, _ACTOR_AREA, _ACTOR_MOVES = 0.1, 0.12, 0.12


class Guess(NamedTuple):
    """`scores` is about 1 on the object and 0 elsewhere. `apart` is how unlike the rims it is."""

    scores: np.ndarray
    apart: float


class _Clues(NamedTuple):
    """For each place: how much more it recurs in its class than on the rims, and how new it is."""

    apart: np.ndarray
    new: np.ndarray


def guess_objects(looks: Sequence[Look], labels: np.ndarray) -> list[Guess]:
    """A photo labelled `NO_OBJECT` only shows what background is."""
    rng, grids, is_empty = np.random.default_rng(0), [k.meaning for k in looks], labels == NO_OBJECT
    background = np.concatenate([g[rim(g) | e] for g, e in zip(grids, is_empty, strict=True)])
    background = rng.permutation(background)[:_MOST_BACKGROUND_PLACES]
    clues = [_clues(index, looks, labels, background, rng) for index in range(len(looks))]
    masks = [_peak(c.apart * k.near_edges, c.new) for c, k in zip(clues, looks, strict=True)]
    spots = [_peak(c.new * ndimage.binary_dilation(m)) for c, m in zip(clues, masks, strict=True)]
    if len(set(labels)) > 1 and _are_stages(masks, spots, labels):
        masks = spots
    masks = [mask & ~empty for mask, empty in zip(masks, is_empty, strict=True)]
    outside = [~ndimage.binary_dilation(ndimage.binary_fill_holes(m)) | rim(m) & ~m for m in masks]
    score = learn_objects(grids, masks, outside)
    scores = [score(grid) for grid in grids]
    for row in range(len(looks)) if len(looks) in _FEW_PHOTOS else ():
        # Among few photos, the regression learns each one's own mistakes by heart.
        others = ([*each[:row], *each[row + 1 :]] for each in (grids, masks, outside))
        theirs = learn_objects(*others)(grids[row])
        np.maximum(scores[row], theirs, out=scores[row], where=scores[row] > _IN_DOUBT)
    return [Guess(own, float(c.apart.max())) for own, c in zip(scores, clues, strict=True)]


def _clues(
    index: int,
    looks: Sequence[Look],
    labels: np.ndarray,
    background: np.ndarray,
    rng: np.random.Generator,
) -> _Clues:
    look, order = looks[index], rng.permutation(np.delete(np.arange(len(looks)), index))
    is_peer = labels[order] == labels[index]
    peers = [looks[i] for i in order[is_peer][:_PEERS]] or [look]
    others = [looks[i] for i in order[~is_peer][:_OTHERS]] or peers
    nearest = min(max(3, len(background) // 400), len(background))
    like_rims = np.partition(look.meaning @ background.T, -nearest)[..., -nearest:].mean(axis=-1)
    new = (1 - _usual_match(look.meaning, [k.meaning for k in others])) * (
        1 - _usual_match(look.colours, [k.colours for k in others])
    )
    apart = _usual_match(look.meaning, [k.meaning for k in peers]) - like_rims
    floor = np.median(apart[rim(apart)])
    return _Clues(np.maximum(apart - floor, 0), ndimage.gaussian_filter(np.maximum(new, 0), 0.6))


def _usual_match(grid: np.ndarray, others: Sequence[np.ndarray]) -> np.ndarray:
    """For each place, the median over the other photos of its best match in each."""
    places = grid.reshape(-1, grid.shape[-1])
    best = [(places @ other.reshape(-1, grid.shape[-1]).T).max(axis=1) for other in others]
    return np.median(best, axis=0).reshape(grid.shape[:2])


def _peak(scores: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    return heaviest_part(scores, _SHARE_OF_PEAK * scores.max(), weights)


def _are_stages(
    masks: Sequence[np.ndarray], spots: Sequence[np.ndarray], labels: np.ndarray
) -> bool:
    rows = np.flatnonzero(labels != NO_OBJECT).tolist()
    areas = np.array([(masks[i].mean(), spots[i].sum() / masks[i].sum()) for i in rows])
    places = np.array(
        [
            np.subtract(*map(ndimage.center_of_mass, (spots[i], masks[i]))) / masks[i].sum() ** 0.5
            for i in rows
        ]
    )
    moves = np.linalg.norm(places - np.median(places, axis=0), axis=1)
    stage, actor = np.median(areas, axis=0)
    return bool(stage > _STAGE_AREA and actor < _ACTOR_AREA and np.median(moves) > _ACTOR_MOVES)
