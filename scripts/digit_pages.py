"""Made-up photos of pages with MNIST's digits on them, to train and to score `digits`."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from keras_pscaps.data import boxes
from keras_pscaps.scenes.transforms import Example

Rng = np.random.Generator

# The digits' heights in pixels that the network learns. A pyramid's levels are an octave apart, so
# this spans a little more than one.
LEARNT_HEIGHTS = (12.5, 31)
# Digits of these heights are taught as background, since another level finds them.
_TOO_SMALL, _TOO_LARGE = (3, 7.5), (46, 150)
_BILINEAR = Image.Resampling.BILINEAR


def log_uniform(rng: Rng, bounds: Sequence[float]) -> float:
    return math.exp(rng.uniform(*np.log(bounds)))


def ink_of(digit: np.ndarray, height: float, rng: Rng) -> np.ndarray:
    """How much of each pixel the digit's ink covers, from 0 to 255, cut to the ink."""
    image = Image.fromarray(np.pad(digit[..., 0], 3)).resize((102, 102), Image.Resampling.BICUBIC)
    image = image.rotate(rng.normal(0, 6), _BILINEAR)
    if rng.random() < 0.6:
        # A pen's stroke has a sharp edge, and is often thinner than MNIST's.
        soft = np.asarray(image.filter(ImageFilter.BoxBlur(1.5)), np.float32)
        edge = rng.uniform(0.2, 0.72) * np.percentile(soft[soft > 40], 80)
        image = Image.fromarray(np.clip((soft - edge) * 6 + 128, 0, 255).astype(np.uint8))
    image = image.crop(image.point(lambda level: level > 50).getbbox())
    width = image.width * height / image.height * math.exp(rng.uniform(-0.2, 0.2))
    return np.asarray(image.resize((max(1, round(width)), max(1, round(height))), _BILINEAR))


def write_digits(
    size: tuple[int, int], digits: np.ndarray, heights: Sequence[float], rng: Rng
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the page's ink from 0 to 1, and the boxes and rows of the digits that found room.

    Some digits follow the one before, as in a number. The rest lie anywhere.
    """
    page, placed = Image.new("L", size), np.zeros((0, 4))
    rows: list[int] = []
    for row, (digit, height) in enumerate(zip(digits, heights, strict=True)):
        ink = Image.fromarray(ink_of(digit, height, rng))
        for attempt in range(6):
            corner = rng.random(2) * np.subtract(size, ink.size)
            if rows and not attempt and rng.random() < 0.55:
                gap, drop = rng.uniform(0.02, 0.5) * height, rng.normal(0, 0.1) * height
                corner = placed[-1, 2:] + [gap, drop - ink.height]
            box = np.concatenate([corner, corner + ink.size]).round()
            is_inside = box.min() >= 0 and (box[2:] <= size).all()
            fits = is_inside or (np.array(ink.size) > size).any()
            if fits and not boxes.overlaps(box[None], placed).any():
                page.paste(int(rng.uniform(200, 256)), (int(box[0]), int(box[1])), ink)
                placed, rows = np.vstack([placed, box]), [*rows, row]
                break
    return np.asarray(page, np.float32) / 255, placed, np.array(rows, int)


def _across(size: tuple[int, int], degrees: float) -> np.ndarray:
    """Each pixel's distance along a direction."""
    x, y = (np.arange(side, dtype=np.float32) for side in size)
    return y[:, None] * math.cos(math.radians(degrees)) + x * math.sin(math.radians(degrees))


def _ruling(size: tuple[int, int], spacing: float, rng: Rng) -> np.ndarray:
    """From 0 to 1: plain paper, lines with or without a margin, squares or dots."""
    tilt, width = rng.normal(0, 3), spacing * log_uniform(rng, (0.012, 0.07))

    def lines(degrees: float, step: float) -> np.ndarray:
        distance = np.abs((_across(size, degrees) + rng.random() * step) % step - step / 2)
        return np.clip(width / 2 + 0.5 - distance, 0, min(width, 1))

    kind = rng.choice(
        ["plain", "lines", "margin", "squares", "dots"], p=[0.33, 0.3, 0.15, 0.18, 0.04]
    )
    if kind == "plain":
        return np.zeros(size[::-1], np.float32)
    first = lines(tilt + 90 * (rng.random() < 0.1), spacing)
    if kind == "lines":
        return first
    second = lines(tilt + 90, max(size) if kind == "margin" else spacing)
    return np.minimum(first, second) if kind == "dots" else np.maximum(first, second)


def _blotches(size: tuple[int, int], cells: int, rng: Rng) -> np.ndarray:
    coarse = Image.fromarray(rng.standard_normal((cells, cells), np.float32))
    return np.asarray(coarse.resize(size, Image.Resampling.BICUBIC))


def _light(size: tuple[int, int], rng: Rng) -> np.ndarray:
    """A factor for each pixel: soft unevenness, and sometimes the edge of a shadow."""
    light = np.exp(rng.uniform(0, 0.2) * _blotches(size, int(rng.integers(2, 5)), rng))
    if rng.random() < 0.3:
        along = _across(size, rng.uniform(0, 360))
        beyond = (along - rng.uniform(along.min(), along.max())) / log_uniform(rng, (1, 40))
        light = light * (1 - rng.uniform(0.1, 0.5) * np.clip(beyond, 0, 1))
    return light / light.max()


def photograph(ink: np.ndarray, spacing: float, rng: Rng) -> np.ndarray:
    """Grey levels of the ink on paper whose lines, if it has any, are `spacing` pixels apart."""
    size = ink.shape[1], ink.shape[0]
    paper = rng.uniform(130, 270)
    pen = paper * rng.uniform(0, 0.68)
    if rng.random() < 0.4:
        paper, pen = pen * rng.random(), min(paper, 255)
    marks = 1 - (1 - ink) * (1 - rng.uniform(0.1, 0.9) * _ruling(size, spacing, rng))
    grain = _blotches(size, int(rng.integers(8, 50)), rng) * rng.uniform(0, 0.04) * (pen - paper)
    return (paper + (pen - paper) * marks + grain) * _light(size, rng)


def through_camera(levels: np.ndarray, rng: Rng) -> Image.Image:
    """With blur, sensor noise and JPEG's losses."""
    image = Image.fromarray(np.clip(levels, 0, 255).astype(np.uint8))
    blurred = np.asarray(image.filter(ImageFilter.GaussianBlur(rng.uniform(0, 0.7))))
    noise = log_uniform(rng, (0.3, 10)) * rng.standard_normal(levels.shape, np.float32)
    file = io.BytesIO()
    noisy = Image.fromarray(np.clip(blurred + noise, 0, 255).round().astype(np.uint8))
    noisy.save(file, "JPEG", quality=int(rng.integers(50, 101)))
    return Image.open(file)


def _with_table(levels: np.ndarray, taken: np.ndarray, rng: Rng) -> np.ndarray:
    """Shows what lies under the page beyond one or two of its edges, clear of the digits."""
    size, tilt = (levels.shape[1], levels.shape[0]), rng.normal(0, 10)
    cells = int(log_uniform(rng, (2, 60)))
    table = rng.uniform(0, 255) + rng.uniform(0, 25) * _blotches(size, cells, rng)
    corners = np.clip(boxes.corners(taken).reshape(-1, 2), 0, np.subtract(size, 1)).astype(int)
    for quarter in rng.integers(4, size=rng.integers(1, 3)):
        along = _across(size, tilt + 90 * quarter)
        nearest = along[corners[:, 1], corners[:, 0]].max(initial=along.min()) + 1
        share = np.clip(along - rng.uniform(nearest, max(nearest, along.max())), 0, 1)
        levels = levels + share * (table - levels)
    return levels


def _specks(size: tuple[int, int], rng: Rng) -> np.ndarray:
    """Dots, dashes and crosses, which pages have and digits are not."""
    marks = Image.new("L", size)
    pen = ImageDraw.Draw(marks)
    for x, y in rng.random((rng.integers(1, 4), 2)) * size:
        reach, width = rng.choice([0.5, 1.5, rng.uniform(3, 30)]), int(rng.integers(1, 4))
        pen.line([x - reach, y, x + reach, y + rng.normal(0, 0.1) * reach], 255, width)
        if reach < 8 and rng.random() < 0.5:
            pen.line([x, y - reach, x, y + reach], 255, width)
    return np.asarray(marks.filter(ImageFilter.GaussianBlur(0.5)), np.float32) / 255


@dataclass(frozen=True, eq=False)
class PageView:
    """A transform that replaces its example with a small part of a page, as the network sees it."""

    digits: np.ndarray
    labels: np.ndarray

    def __call__(self, example: Example, rng: Rng) -> Example:
        size, kind = example.image.size, rng.random()
        heights = [log_uniform(rng, LEARNT_HEIGHTS) for _ in range(rng.integers(3, 14))]
        if kind < 0.08:
            heights = []
        elif kind < 0.25:
            heights = [log_uniform(rng, _TOO_LARGE) for _ in range(2)] + heights[:3]
        elif kind < 0.33:
            heights = heights[:4] + [log_uniform(rng, _TOO_SMALL)] * 14
        elif kind < 0.65:
            heights = [heights[0] * rng.uniform(0.92, 1.08) for _ in heights]
        chosen = rng.integers(len(self.digits), size=len(heights))
        ink, placed, rows = write_digits(size, self.digits[chosen], heights, rng)
        if rng.random() < 0.15:
            ink = np.maximum(ink, _specks(size, rng))
        levels = photograph(ink, log_uniform(rng, (5, 110)), rng)
        if rng.random() < (0.6 if kind < 0.08 else 0.15):
            levels = _with_table(levels, placed, rng)
        placed_heights = np.take(heights, rows)
        learnt = (placed_heights > _TOO_SMALL[1]) & (placed_heights < _TOO_LARGE[0])
        page = Example(through_camera(levels, rng))
        return page.adding(placed[learnt], self.labels[chosen[rows]][learnt])


def whole_page(
    digits: np.ndarray, labels: np.ndarray, count: int, rng: Rng, heights: Sequence[int] = (30, 200)
) -> Example:
    """A page of 1200×1600 pixels with up to `count` digits, each of a height of its own."""
    chosen = rng.integers(len(digits), size=count)
    wanted = [log_uniform(rng, heights) for _ in chosen]
    ink, placed, rows = write_digits((1200, 1600), digits[chosen], wanted, rng)
    image = through_camera(photograph(ink, rng.uniform(35, 130), rng), rng)
    return Example(image).adding(placed, labels[chosen[rows]])
