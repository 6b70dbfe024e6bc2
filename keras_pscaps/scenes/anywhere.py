"""Scenes from cut-outs, in places and in light that the photos of them never showed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from keras_pscaps.data import boxes
from keras_pscaps.scenes import made_up
from keras_pscaps.scenes.layout import Layout
from keras_pscaps.scenes.light import coloured_like, lit_anew, mean_colour
from keras_pscaps.scenes.made_up import log_uniform
from keras_pscaps.scenes.recipe import SceneRecipe
from keras_pscaps.scenes.transforms import Example, PhotoView, Poses
from keras_pscaps.windows import BEYOND

_MADE_UP_PICTURES, _MADE_UP_THINGS, _DECOY_SIDE = 800, 4000, 96
_WITH_OWN_OUTLINE, _WITH_OWN_COLOURS = 0.2, 0.3
_PLACES_TRIED = 5
_IGNORED_IF_CLEAR = 0.2
# Two levels of the search are a factor of two apart, so an object is in this range at one or two.
_ZOOMS, _CLEAR_ZOOMS = (0.52, 1.8), (0.75, 1.3)
# How many objects are tried, as a share of those that would fit side by side.
_FULLEST = 1.3
_TOO_LARGE, _TOO_SMALL = (2.8, 7), (0.12, 0.28)
_LONGEST_SHAPE = 1.5
_DECOY_UNCOVERED, _CLEAR_UNCOVERED = 0.65, 0.8
# A sliver of an object teaches little, so only its rim is often beyond a scene's edge.
_INSET = 0.35


class Piece(NamedTuple):
    """A cut-out's RGBA `pixels`, and the factor that brings it to its class's usual size.

    Its `label` is None if it is a thing to ignore. Pieces are chosen in proportion to `weight`.
    `gains` are factors on its red, green and blue.
    """

    pixels: np.ndarray
    label: int | None
    zoom: float
    weight: float = 1.0
    gains: np.ndarray | float = 1.0


def side_of(width: float, height: float) -> float:
    """An object's size: the root of its box's area, or more if it is long and thin."""
    return max(math.sqrt(width * height), max(width, height) / _LONGEST_SHAPE)


def picture_maker(pieces: Sequence[Piece], seed: int) -> Callable[..., np.ndarray]:
    """A function from a generator to a made-up picture. Drawing one is slow, so they are kept."""
    samples = [piece.pixels[::8, ::8].reshape(-1, 4) for piece in pieces]
    colours = np.concatenate([[[BEYOND] * 4], *(own[own[:, 3] > 127] for own in samples)])[:, :3]

    @cache
    def numbered(number: int) -> np.ndarray:
        return made_up.picture(np.random.default_rng([seed, number]), colours)

    return lambda rng: numbered(int(rng.integers(_MADE_UP_PICTURES)))


def _part_of(pixels: np.ndarray, size: Sequence[int], rng: np.random.Generator) -> np.ndarray:
    """A random part of a picture, from nearly all of it to a quarter of its side."""
    sides = np.multiply(size, np.min(np.divide(pixels.shape[1::-1], size)))
    width, height = np.maximum(sides * log_uniform(rng, 0.25, 1) ** rng.choice([0.3, 1]), 1).astype(
        int
    )
    top, left = rng.integers(np.subtract(pixels.shape[:2], (height, width)) + 1)
    part = pixels[top : top + height, left : left + width]
    return cv2.resize(cv2.flip(part, int(rng.integers(-1, 2))), tuple(size))


@dataclass(frozen=True)
class Ground:
    """Starts a scene with a view of a real photo, an own background, or a made-up one.

    Attributes:
        views: Each with the share of the scenes that it starts.
    """

    views: Sequence[tuple[PhotoView, float]]
    backgrounds: Sequence[np.ndarray]
    picture: Callable[..., np.ndarray]
    recipe: SceneRecipe

    def __call__(self, example: Example, rng: np.random.Generator) -> Example:
        draw, size = rng.random(), example.image.size
        for view, share in self.views:
            if (draw := draw - share) < 0:
                return view(example, rng)
        if self.backgrounds and draw < self.recipe.own_backgrounds:
            pixels = _part_of(self.backgrounds[int(rng.integers(len(self.backgrounds)))], size, rng)
        else:
            pixels = _part_of(self.picture(rng), size, rng)
            pixels = pixels.swapaxes(0, 1).copy() if rng.random() < 0.5 else pixels
        is_clear = bool(self.recipe.clear and rng.random() < self.recipe.clear)
        if not is_clear and rng.random() < 0.12:
            # At a coarse level the whole photo is a small rectangle on grey, and is no object.
            sides = rng.uniform(0.15, 0.8) * rng.uniform(0.7, 1.3, 2) * size
            right, bottom = np.minimum(sides, size).astype(int).tolist()
            pixels[:bottom, :right] = cv2.resize(
                pixels, (right, bottom), None, 0, 0, cv2.INTER_AREA
            )
            pixels[bottom:], pixels[:, right:] = BEYOND, BEYOND
        turned = bool(rng.random() < self.recipe.poses.turned)
        zoom = log_uniform(rng, *(_CLEAR_ZOOMS if is_clear else _ZOOMS))
        return Example(Image.fromarray(pixels), zoom=zoom, turned=turned, is_clear=is_clear)


class PasteCutOuts:
    """Lays objects on a scene, each with its own light and shadow, among things that are not.

    Those decoys are pasted in the same way, so a pasted edge gives nothing away. Some are real
    objects that are far too large or too small, so each level of a search finds its own sizes.
    """

    def __init__(
        self,
        pieces: Sequence[Piece],
        picture: Callable[..., np.ndarray],
        object_size: float,
        recipe: SceneRecipe,
    ) -> None:
        self.picture, self.object_size, self.recipe = picture, object_size, recipe
        self.objects = [piece for piece in pieces if piece.label is not None]
        self.ignored = [piece for piece in pieces if piece.label is None]
        self._summed_weights = np.cumsum([piece.weight for piece in self.objects])
        self._numbered_decoy = cache(self._new_decoy)
        self.labels = np.array([piece.label for piece in self.objects])
        self.colours = np.array([mean_colour(piece.pixels) for piece in self.objects])

    def __call__(self, example: Example, rng: np.random.Generator) -> Example:
        scene, recipe = Layout(example), self.recipe
        room = math.prod(example.image.size) / (self.object_size * example.zoom) ** 2
        if example.is_clear:
            return self._fill(scene, round(_FULLEST * room), rng)
        if not len(example.labels) and rng.random() < recipe.wrong_sizes:
            self._paste_wrong_sizes(scene, rng)
        for _ in range(rng.poisson(recipe.decoys * room * rng.random())):
            self._paste(scene, self._decoy(rng), log_uniform(rng, 0.5, 1.6), 1, rng)
        # Things on a table touch, and things in a hand or in a row hide each other.
        uncovered = rng.choice([0.45, 0.8, 0.97, 0.97])
        # Objects in one scene are mostly about as far from the camera.
        is_deep = rng.random() < 0.15
        count = round(min(rng.uniform(0, _FULLEST) * room, 2 * room**0.7))
        for _ in range(count - len(example.labels)):
            zoom = log_uniform(rng, *_ZOOMS) if is_deep else example.zoom * rng.uniform(0.92, 1.08)
            self._paste(scene, self._object(rng), zoom, uncovered, rng)
        if rng.random() < recipe.decoys / 2:
            self._paste(scene, self._decoy(rng), log_uniform(rng, 0.4, 1), _DECOY_UNCOVERED, rng)
        return scene.finished()

    def _fill(self, scene: Layout, count: int, rng: np.random.Generator) -> Example:
        """A user's things to ignore are as hard to tell from the objects as another class is."""
        for _ in range(count):
            is_ignored = self.ignored and rng.random() < _IGNORED_IF_CLEAR
            piece = self._ignored(rng) if is_ignored else self._object(rng)
            self._paste(scene, piece, scene.example.zoom, _CLEAR_UNCOVERED, rng)
        return scene.finished()

    def _paste_wrong_sizes(self, scene: Layout, rng: np.random.Generator) -> None:
        zooms, most = (_TOO_LARGE, 2) if rng.random() < 0.7 else (_TOO_SMALL, 12)
        zoom = log_uniform(rng, *zooms)
        for _ in range(rng.integers(1, most + 1)):
            self._paste(scene, self._object(rng)._replace(label=None), zoom, 1, rng)

    def _object(self, rng: np.random.Generator) -> Piece:
        """It may take the light of another photo of its class, so that no light names a class."""
        row = self._summed_weights.searchsorted(rng.random() * self._summed_weights[-1])
        kin = np.flatnonzero(self.labels == self.labels[row])
        other = kin[rng.integers(len(kin))]
        gains = (self.colours[other] / self.colours[row]) ** rng.uniform(0, 1.2)
        return self.objects[row]._replace(gains=gains)

    def _decoy(self, rng: np.random.Generator) -> Piece:
        if self.ignored and rng.random() < 0.4:
            return self._ignored(rng)
        return self._numbered_decoy(int(rng.integers(_MADE_UP_THINGS)))

    def _ignored(self, rng: np.random.Generator) -> Piece:
        return self.ignored[rng.integers(len(self.ignored))]

    def _new_decoy(self, number: int) -> Piece:
        """Some have a real object's outline, and some have its colours and its number of pixels.

        Otherwise any dark or blurred thing would be an object, if some photos are so. None has
        all of those, since it might then be that object.
        """
        rng = np.random.default_rng(number)
        real, draw = self._object(rng).pixels, rng.random()
        mask = real[..., 3] if draw < _WITH_OWN_OUTLINE else made_up.silhouette(rng)
        texture = _part_of(self.picture(rng), (_DECOY_SIDE,) * 2, rng)
        pixels = made_up.thing(rng, texture, _fitted(mask, _DECOY_SIDE))
        if draw > 1 - _WITH_OWN_COLOURS:
            side = min(max(real.shape[:2]), _DECOY_SIDE)
            pixels = coloured_like(_fitted(pixels, side), _fitted(real, side))
        return Piece(pixels, None, self.object_size / side_of(*pixels.shape[:2]))

    def _paste(
        self, scene: Layout, piece: Piece, zoom: float, uncovered: float, rng: np.random.Generator
    ) -> None:
        posed = _posed(
            piece.pixels, piece.zoom * zoom, self.recipe.poses, scene.example.turned, rng
        )
        alpha = np.ascontiguousarray(posed[..., 3])
        mask = alpha > 127
        left, top, width, height = cv2.boundingRect(mask.view("uint8"))
        bounds = np.array([left, top, left + width, top + height])
        for _ in range(_PLACES_TRIED if width else 0):
            x, y = scene.propose((width, height), rng, _INSET)
            corner = round(x - mask.shape[1] / 2), round(y - mask.shape[0] / 2)
            if scene.claim(mask, corner, bounds, piece.label, uncovered):
                lit = lit_anew(posed[..., :3], piece.gains, self.recipe, rng)
                _lay(scene.example.image, lit, alpha, corner, rng)
                return


def _fitted(pixels: np.ndarray, side: int) -> np.ndarray:
    size = np.ceil(np.multiply(pixels.shape[1::-1], side / max(pixels.shape[:2]))).astype(int)
    method = cv2.INTER_AREA if side < max(pixels.shape[:2]) else cv2.INTER_LINEAR
    return cv2.resize(pixels, size.tolist(), interpolation=method)


def _posed(
    pixels: np.ndarray, zoom: float, poses: Poses, turned: bool, rng: np.random.Generator
) -> np.ndarray:
    """Scaled, turned and perhaps mirrored, with room around it for a shadow."""
    while zoom < 0.5 and min(pixels.shape[:2]) > 3:  # halving is far faster than other factors
        pixels, zoom = cv2.resize(pixels, None, None, 0.5, 0.5, cv2.INTER_AREA), 2 * zoom
    if zoom < 0.7:
        size = np.maximum(np.multiply(pixels.shape[1::-1], zoom).round().astype(int), 2)
        pixels, zoom = cv2.resize(pixels, size.tolist(), interpolation=cv2.INTER_AREA), 1
    matrix = poses.matrix(rng, zoom, rng.uniform(0, 360) if turned else rng.normal(0, 6))
    if rng.random() < 0.3:  # seen from one side
        matrix = matrix @ (np.eye(2) + rng.normal(0, 0.08, (2, 2)))
    extent = boxes.around(boxes.corners(np.array([0, 0, *pixels.shape[1::-1]])) @ matrix.T)
    margin = 2 + 0.08 * boxes.sides(extent).min()
    size = np.ceil(boxes.sides(extent) + 2 * margin).astype(int).tolist()
    return cv2.warpAffine(pixels, np.column_stack([matrix, margin - extent[:2]]), size)


def _lay(
    image: Image.Image,
    pixels: np.ndarray,
    alpha: np.ndarray,
    corner: tuple[int, int],
    rng: np.random.Generator,
) -> None:
    if rng.random() < 0.5:
        reach = 1 + int(min(alpha.shape) * rng.uniform(0.03, 0.15))
        shadow = cv2.convertScaleAbs(cv2.blur(alpha, (reach, reach)), alpha=rng.uniform(0.1, 0.6))
        place = corner + rng.normal(0, 0.6 * reach, 2).astype(int)
        image.paste((0, 0, 0), tuple(place.tolist()), Image.fromarray(shadow))
    # The edge is drawn in a little, since its pixels hold some of the old background.
    soft = cv2.GaussianBlur(alpha, (0, 0), rng.uniform(0.4, 1.1))
    soft = np.minimum(cv2.addWeighted(soft, 1.5, soft, 0, -127), alpha)
    image.paste(Image.fromarray(pixels), corner, Image.fromarray(soft))
