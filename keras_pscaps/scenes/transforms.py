"""The steps that make a training scene. Each maps an example and a generator to an example."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from keras_pscaps.data import boxes
from keras_pscaps.scenes.photo_pool import PhotoPool
from keras_pscaps.windows import BEYOND, IGNORED

# An object of which a scene shows less than this is neither asked for nor forbidden.
LEAST_SHOWN = 0.4
_WRONG_SIZE = 2.0
_UPSIDE_DOWN_SHARE = 0.4


@dataclass(frozen=True)
class Example:
    """An RGB image with any number of objects.

    `zoom` is its scale over the training photos'. If it is `turned`, objects lie at any angle.
    See `SceneRecipe` for a scene that `is_clear`.
    """

    image: Image.Image
    boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    labels: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    zoom: float = 1.0
    turned: bool = False
    is_clear: bool = False

    def adding(self, whole: np.ndarray, labels: np.ndarray) -> "Example":
        """With more objects, cut to the image's edges."""
        shown = boxes.clipped(whole, self.image.height, self.image.width)
        share = boxes.areas(shown) / boxes.areas(whole)
        labels = np.where(share < LEAST_SHOWN, IGNORED, labels)[share > 0]
        return replace(
            self,
            boxes=np.concatenate([self.boxes, shown[share > 0]]),
            labels=np.concatenate([self.labels, labels]),
        )


Transform: TypeAlias = Callable[[Example, np.random.Generator], Example]


@dataclass(frozen=True)
class Poses:
    """How views and objects may be posed.

    Attributes:
        flip: At 1, half of them are mirrored.
        turned: The share of the scenes that are turned. In the rest, objects only tilt a little.
        zoom: Sizes vary by up to this factor either way.
    """

    flip: float = 1
    turned: float = 0.5
    zoom: float = 1.4

    def matrix(self, rng: np.random.Generator, zoom: float, degrees: float) -> np.ndarray:
        angle = math.radians(degrees)
        mirror = -1 if self.flip and rng.random() < self.flip / 2 else 1
        stretch = math.exp(rng.uniform(-0.08, 0.08))
        cosine, sine = math.cos(angle), math.sin(angle)
        turn = np.array([[cosine, -sine], [sine, cosine]])
        return zoom * turn * [mirror * stretch, 1 / stretch]


@dataclass(frozen=True)
class PhotoView:
    """Replaces the example with a part of a real photo, half of the time near an object."""

    pool: PhotoPool
    poses: Poses

    def __call__(self, example: Example, rng: np.random.Generator) -> Example:
        image, whole, labels, zoom, turned = self.shown(example.image.size, rng)
        return Example(image, zoom=zoom, turned=turned).adding(whole, labels)

    def shown(
        self, sides: tuple[int, int], rng: np.random.Generator
    ) -> tuple[Image.Image, np.ndarray, np.ndarray, float, bool]:
        """The view, its photo's boxes and labels, its zoom, and whether it may be turned."""
        size, zoom = np.array(sides), self.poses.zoom ** rng.uniform(-1, 1)
        turned = bool(rng.random() < self.poses.turned)
        # Quarter turns keep a box tight.
        matrix = self.poses.matrix(rng, zoom, 90 * int(rng.integers(4)) * turned)
        if rng.random() < 0.5:
            photo, row = self.pool.choose_object(rng)
            focus = boxes.centres(self.pool.boxes[photo][row])
            focus = focus + rng.uniform(-0.4, 0.4, 2) * size / zoom
        else:
            photo = int(rng.integers(len(self.pool)))
            focus = rng.random(2) * self.pool.size(photo)
        inset = np.minimum(0.4 * size / zoom, self.pool.size(photo) / 2)
        shift = size / 2 - matrix @ np.clip(focus, inset, self.pool.size(photo) - inset)
        moved = boxes.around(boxes.corners(self.pool.boxes[photo]) @ matrix.T + shift)
        image = self.pool.view(photo, matrix, shift, sides)
        return image, moved, self.pool.labels[photo], zoom, turned


@dataclass(frozen=True)
class WrongSizeView:
    """Replaces a share of the examples with a view that is far too near or too far.

    Its objects count as background. So each level of a pyramid finds the objects of its own size,
    and neither the parts of larger ones nor clumps of smaller ones.

    Attributes:
        usual_sides: Each class's usual side in the other scenes.
    """

    view: PhotoView
    usual_sides: dict[int, float]
    share: float

    def __call__(self, example: Example, rng: np.random.Generator) -> Example:
        if rng.random() >= self.share:
            return example
        image, whole, labels = self.view.shown(example.image.size, rng)[:3]
        usual = np.array([self.usual_sides.get(label, np.nan) for label in labels])
        is_far_off = np.abs(np.log(np.sqrt(boxes.areas(whole)) / usual)) > math.log(_WRONG_SIZE)
        view = Example(image, zoom=example.zoom, turned=example.turned)
        return view.adding(whole[~is_far_off], np.full(np.sum(~is_far_off), IGNORED))


@dataclass(frozen=True)
class MadeUpBackground:
    """Replaces a share of the examples with flat colour, blotches or noise, and no object."""

    share: float = 0.1

    def __call__(self, example: Example, rng: np.random.Generator) -> Example:
        if rng.random() >= self.share:
            return example
        size = example.image.size
        cells = rng.choice([3, 12, *(size[0] // grain for grain in (6, 3, 2, 1, 1))])
        channels = rng.choice([1, 3, 3])
        base = rng.choice([0, 128, 255]) if rng.random() < 0.4 else rng.uniform(0, 255, channels)
        noise = rng.choice([0, 10, 30, 50, 80]) * rng.standard_normal((cells, cells, channels))
        pixels = np.clip(base + noise + np.zeros(3), 0, 255).astype(np.uint8)
        image = Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR)
        return Example(image, zoom=example.zoom, turned=example.turned)


@dataclass(frozen=True)
class Relight:
    """Changes the brightness, contrast and tint a little, and sometimes the sharpness."""

    strength: float = 1.0

    def __call__(self, example: Example, rng: np.random.Generator) -> Example:
        def factor(reach: float, count: int = 1) -> np.ndarray:
            return np.exp(self.strength * rng.uniform(-reach, reach, count))

        levels = (np.linspace(0, 1, 256) ** factor(0.3) - 0.5) * factor(0.2) + 0.5
        table = np.clip(255 * levels * factor(0.2) * factor(0.06, 3)[:, None], 0, 255)
        image = example.image.point(table.round().astype(int).ravel().tolist())
        if rng.random() < 0.15:
            image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 1.0)))
        return replace(example, image=image)


@dataclass(frozen=True)
class Upright:
    """Teaches which way is up, for a model that looks at turned copies of a photo.

    Most scenes are tilted a little, and their objects keep their upright sides. The others are
    turned far, and their objects count as background.

    Attributes:
        tilt: The most degrees by which a right answer is tilted: half the step between two copies.
        wrong: The share of the scenes that are wrong answers.
        beyond: The grey that surrounds the scene.
    """

    tilt: float
    wrong: float = 0.35
    beyond: int = BEYOND

    def __call__(self, example: Example, rng: np.random.Generator) -> Example:
        if rng.random() >= self.wrong:
            return turned(example, rng.uniform(-self.tilt, self.tilt), self.beyond)
        # Upside down, many things are at their most like themselves, or like another class.
        reach = self.tilt if rng.random() < _UPSIDE_DOWN_SHARE else 180 - 1.7 * self.tilt
        return Example(turned(example, 180 + rng.uniform(-reach, reach), self.beyond).image)


def turned(example: Example, degrees: float, beyond: int = BEYOND) -> Example:
    """Turned anticlockwise about its middle. A box moves with its centre, and keeps its sides.

    Only a disc of it is kept, because the corners of a square would give the angle away.
    """
    size, disc = example.image.size, Image.new("L", example.image.size)
    ImageDraw.Draw(disc).ellipse((1, 1, size[0] - 2, size[1] - 2), fill=255)
    image = Image.new("RGB", size, (beyond,) * 3)
    image.paste(example.image.rotate(degrees, Image.Resampling.BILINEAR), mask=disc)
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    offsets = boxes.centres(example.boxes) - np.divide(image.size, 2)
    moves = offsets @ np.array([[cosine, -sine], [sine, cosine]]) - offsets
    labels = np.where(np.hypot(*offsets.T) < min(size) / 2, example.labels, IGNORED)
    return Example(image).adding(example.boxes + np.tile(moves, 2), labels)
