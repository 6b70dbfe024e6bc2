"""The object in each photo of a single thing: its outline, and whether to trust it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from tqdm import tqdm

from keras_pscaps.cutouts.filled_boxes import outline_crop
from keras_pscaps.cutouts.guessing import NO_OBJECT, Guess, guess_objects
from keras_pscaps.cutouts.masks import Outline, Outliner, around, box_of
from keras_pscaps.cutouts.outlining import outline_guess
from keras_pscaps.cutouts.places import Describer, Look, heaviest_part, learn_objects, resized
from keras_pscaps.machine import two_at_a_time

# In a tight crop the rim lies on the object, so nothing is much more unlike the rims than this.
_FILLED_APART = 0.6
_FILLED_SHARE = 0.2
_FEW_CELLS, _ZOOMED_SIDE, _ZOOM_MARGIN = 30, 168, 0.25
_FEWEST_TO_LEARN_FROM = 3
_MOST_CELLS_COMPARED = 3000
_SHARE_OF_PEAK = 0.5
_LEAST_QUALITY, _LEAST_SHARE_OF_USUAL = 0.2, 0.6
_MOST_TIMES_USUAL_SIDE = 3.5
_SMALL_PHOTO = 160


def find_objects(
    photos: Sequence[np.ndarray], labels: np.ndarray, describe: Describer, outliner: Outliner
) -> list[Outline]:
    """Takes RGB photos. One labelled `NO_OBJECT` only shows what background is, and is skipped."""
    looks = _for_each(partial(Look.of, describe=describe), photos, "Looking")
    guesses = guess_objects(looks, labels)
    del looks
    crops = {label: _are_tight_crops(photos, guesses, labels == label) for label in set(labels)}
    rows = [row for row, label in enumerate(labels) if label != NO_OBJECT and not crops[label]]
    closer = _closer_looks({row: (photos[row], guesses[row].scores) for row in rows}, describe)

    def outlined(row: int) -> Outline:
        if row not in closer:
            return outline_crop(photos[row], outliner)
        outline = outline_guess(photos[row], closer[row], outliner)
        return outline._replace(quality=outline.quality * _clarity(guesses[row].scores))

    return _for_each(outlined, np.flatnonzero(labels != NO_OBJECT).tolist(), "Cutting")


def doubtful(
    outlines: Sequence[Outline], shapes: Sequence[tuple[int, ...]], labels: np.ndarray
) -> np.ndarray:
    """Marks the outlines that are unclear, or far from their class's usual share of a photo."""
    quality = np.array([outline.quality for outline in outlines])
    unclear = quality < max(_LEAST_QUALITY, _LEAST_SHARE_OF_USUAL * np.median(quality))
    shares = [max(o.mask.shape) / max(shape) for o, shape in zip(outlines, shapes, strict=True)]
    sides = np.log(shares)
    for label in np.unique(labels[~unclear]):
        sides[labels == label] -= np.median(sides[(labels == label) & ~unclear])
    return unclear | (np.abs(sides) > np.log(_MOST_TIMES_USUAL_SIDE))


def _closer_looks(
    guessed: dict[int, tuple[np.ndarray, np.ndarray]], describe: Describer
) -> dict[int, np.ndarray]:
    """From photos and their maps of scores, a guess from 0 to 255 for each pixel.

    A guess of few cells is mostly margin, so its surroundings are described again, larger.
    """
    guesses, zoomed = {}, {}
    for row, (photo, scores) in guessed.items():
        guess = guesses[row] = _likely_pixels(scores, photo.shape[:2])
        if np.mean(guess > 127) * scores.size < _FEW_CELLS:
            region = around(box_of(guess > 127), _ZOOM_MARGIN)
            look = Look.of(resized(photo[region], (_ZOOMED_SIDE,) * 2), describe)
            zoomed[row] = region, look.meaning, resized(guess[region], look.meaning.shape[:2])
    if len(zoomed) >= _FEWEST_TO_LEARN_FROM:
        _, grids, rough = zip(*zoomed.values(), strict=True)
        score = learn_objects(grids, *_sure_cells(grids, rough))
        for row, (region, grid, _) in zoomed.items():
            guess = guesses[row][region]
            guess[:] = _likely_pixels(score(grid), guess.shape)
    return guesses


def _sure_cells(
    grids: Sequence[np.ndarray], rough: Sequence[np.ndarray]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Those on objects and those off them. What is like the guesses' surroundings is off them."""
    beyond = np.concatenate([grid[own < 50] for grid, own in zip(grids, rough, strict=True)])
    beyond = beyond[:: 1 + len(beyond) // _MOST_CELLS_COMPARED]
    inside, outside = [], []
    for grid, own in zip(grids, rough, strict=True):
        unlike = (1 - np.sort(grid @ beyond.T)[..., -8:].mean(axis=-1)) * (own > 127)
        inside.append(unlike > 0.7 * unlike.max())
        outside.append(unlike < 0.45 * unlike.max())
    return inside, outside


def _likely_pixels(scores: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    least = max(0.5, _SHARE_OF_PEAK * scores.max())
    return resized(255 * heaviest_part(scores, least).astype("uint8"), shape)


def _are_tight_crops(
    photos: Sequence[np.ndarray], guesses: Sequence[Guess], chosen: np.ndarray
) -> bool:
    rows = np.flatnonzero(chosen).tolist()
    sizes = [photos[row].shape[:2] for row in rows]
    apart, share = np.median(
        [(guesses[i].apart, np.mean(guesses[i].scores > 0.5)) for i in rows], 0
    )
    # A camera gives few sizes, and cropping gives many.
    if len(set(sizes)) > max(2, len(sizes) / 2) and apart < _FILLED_APART:
        return True
    return bool(np.median(np.max(sizes, axis=1)) <= _SMALL_PHOTO and share > _FILLED_SHARE)


def _for_each(work: Callable[[Any], Any], items: Sequence[Any], step: str) -> list[Any]:
    results = two_at_a_time(work, items)
    return list(tqdm(results, step, len(items), unit="photo", disable=None, leave=False))


def _clarity(scores: np.ndarray) -> float:
    """It is low if the guess is faint, or if another region rivals it."""
    best, surplus = heaviest_part(scores, 0.5), np.maximum(scores - 0.5, 0)
    rival = heaviest_part(np.where(best, 0, scores), 0.5) & ~best
    alone = max(0, 1 - surplus[rival].sum() / max(surplus[best].sum(), 1e-6))
    return float(min(1, 3 * surplus.max()) * alone**0.5)
