"""Scoring class maps on scenes whose objects' places are known, beside controls."""

import math
from collections.abc import Callable

import keras
import numpy as np

from keras_pscaps.data.composites import Scenes
from keras_pscaps.explain.maps import map_runner
from keras_pscaps.inference import Runner
from keras_pscaps.models.parts import can_be_copied
from keras_pscaps.models.precision import untrained_copy
from keras_pscaps.pixels import black_and_white

_DELETED_SHARES = (0.1, 0.2, 0.3, 0.4, 0.5)
_SCENES_AT_ONCE = 64
_MAP_VALUES_AT_ONCE = 16_000_000


def score_maps(
    model: keras.Model, scenes: Scenes, count: int = 500, seed: int = 0
) -> dict[str, dict[str, float]]:
    """Scores the map of each object's class, on `count` of the scenes.

    Returns the measures for `class_maps`, `grad_cam` on the same model, `random` noise, and
    `random_weights`, the class maps of the same network untrained, unless it is a subclass:

    - `pointing`: how often the peak lies on that object. An all-zero map misses.
    - `mass`: the share of the map that lies on it.
    - `deletion`: the class's mean score once the map's top 10% to 50% of pixels are blacked out.
      Lower is better.
    """
    rng = np.random.default_rng(seed)

    def maps_of(runner: Runner) -> Callable[[np.ndarray], np.ndarray]:
        return lambda images: runner(images)["class_maps"]

    methods = {
        "class_maps": maps_of(map_runner(model, "class_maps")),
        "grad_cam": maps_of(map_runner(model, "class_maps", grad_cam=True)),
        "random": lambda images: rng.random((*images.shape[:3], scenes.labels.shape[1])),
    }
    if can_be_copied(model):
        methods["random_weights"] = maps_of(map_runner(untrained_copy(model), "class_maps"))
    chosen, scorer, results = rng.permutation(len(scenes))[:count], Runner(model), {}
    values_in_a_scene = math.prod(scenes.image_shape[:2]) * scenes.labels.shape[1]
    at_once = max(1, min(_SCENES_AT_ONCE, _MAP_VALUES_AT_ONCE // values_in_a_scene))
    for name, method in methods.items():
        measures = []
        for start in range(0, len(chosen), at_once):
            rows = chosen[start : start + at_once]
            images = scenes.images[rows]
            maps = method(images)
            for slot in range(scenes.classes.shape[1]):
                classes = scenes.classes[rows, slot]
                own = maps[np.arange(len(rows)), :, :, classes]
                pointing, mass = pointing_and_mass(own, scenes.boxes[rows, slot])
                measures.append([pointing, mass, _deletion(scorer, images, own, classes)])
        means = np.concatenate(measures, axis=1).mean(axis=1)
        results[name] = dict(zip(("pointing", "mass", "deletion"), means.tolist(), strict=True))
    return results


def pointing_and_mass(maps: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For maps (B, H, W) and one box each: whether the peak is inside, and the share inside."""
    left, top, right, bottom = boxes.T[..., None, None]
    y, x = np.ogrid[: maps.shape[1], : maps.shape[2]]
    inside = (left <= x) & (x < right) & (top <= y) & (y < bottom)
    within, beyond = np.where(inside, maps, 0), np.where(inside, 0, maps)
    total = maps.sum(axis=(1, 2))
    mass = within.sum(axis=(1, 2)) / np.where(total > 0, total, 1)
    return within.max(axis=(1, 2)) > beyond.max(axis=(1, 2)), mass


def _deletion(
    scorer: Runner, images: np.ndarray, maps: np.ndarray, classes: np.ndarray
) -> np.ndarray:
    flat = maps.reshape(len(maps), -1)
    ranks = np.argsort(np.argsort(-flat, axis=1), axis=1).reshape(*maps.shape, 1) / flat.shape[1]
    black, _ = black_and_white(images)
    scores = [scorer(np.where(ranks >= share, images, black)) for share in _DELETED_SHARES]
    return np.mean(scores, axis=0)[np.arange(len(images)), classes]
