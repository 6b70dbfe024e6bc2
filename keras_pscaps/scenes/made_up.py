"""Pictures of nothing in particular: surfaces, clutter, and the outlines of other things.

Each is a function of a random generator, so nothing is downloaded. Some are cut from the few free
photos in `photos/`, since drawn shapes alone leave real foliage and machines looking unfamiliar.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

SIDE = 224
_SHARE_FROM_PHOTOS = 0.3
_CLUTTER_COUNTS = (0, 0, 4, 12, 40, 160)
_LETTERS = list("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789")


def log_uniform(rng: np.random.Generator, least: float, most: float) -> float:
    return float(np.exp(rng.uniform(np.log(least), np.log(most))))


def picture(rng: np.random.Generator, palette: np.ndarray) -> np.ndarray:
    """A surface with things drawn on it. Some colours come from `palette`, which is (N, 3).

    With the objects' own colours about, a colour alone never gives an object away.
    """
    own_share, base = rng.choice([0, 0, 0.3, 0.7]), _colour(rng)
    spread = rng.choice([0.3, 1.0])

    def colour() -> list[float]:
        if rng.random() < own_share:
            return palette[rng.integers(len(palette))].tolist()
        return (base + spread * (_colour(rng) - base)).tolist()

    if rng.random() < _SHARE_FROM_PHOTOS:
        return _changed_photo(rng, colour)
    canvas = np.full((SIDE, SIDE, 3), colour(), "uint8")
    if rng.random() < 0.35:
        canvas = _mixed(canvas, np.array(colour()), _pattern(rng))
    count = rng.choice(_CLUTTER_COUNTS)
    for size in sorted((log_uniform(rng, 3, SIDE / 3) for _ in range(count)), reverse=True):
        _draw_thing(canvas, rng, size, colour())
    pixels = canvas + _noise(rng)[..., None]
    return np.clip(pixels, 0, 255).astype("uint8")


@cache
def _photos() -> list[np.ndarray]:
    files = sorted(Path(__file__).with_name("photos").glob("*.jpg"))
    return [np.asarray(Image.open(file).convert("RGB")) for file in files]


def _changed_photo(rng: np.random.Generator, colour: Callable[[], list[float]]) -> np.ndarray:
    """A real photo's edges and shading, turned, mirrored at its borders and often recoloured."""
    photo = _photos()[rng.integers(len(_photos()))]
    zoom = log_uniform(rng, 0.3, 1.3)
    photo = cv2.resize(photo, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    angle = 90 * rng.integers(4) + rng.choice([0, 1]) * rng.uniform(0, 90)
    matrix = cv2.getRotationMatrix2D((0, 0), float(angle), 1)
    matrix[:, 2] = rng.uniform(0, 2, 2) * photo.shape[0]
    pixels = cv2.warpAffine(photo, matrix, (SIDE, SIDE), borderMode=cv2.BORDER_REFLECT)
    if rng.random() < 0.5:
        return np.ascontiguousarray(pixels[..., rng.permutation(3)])
    stops = sorted((colour() for _ in range(rng.integers(2, 6))), key=sum)
    ramp = cv2.resize(np.array([stops], "float32"), (256, 1))
    grey = cv2.equalizeHist(np.ascontiguousarray(pixels[..., rng.integers(3)]))
    return cv2.LUT(cv2.merge([grey] * 3), np.clip(ramp, 0, 255).astype("uint8"))


def thing(rng: np.random.Generator, texture: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """RGBA pixels of a mask's shape. Like a made thing, it may be symmetric or have a rim."""
    height, width = mask.shape
    kind, pixels = rng.integers(4), cv2.resize(texture, (width, height))
    if kind == 0:
        pixels[:, width - width // 2 :] = pixels[:, : width // 2][:, ::-1]
    elif kind == 1:
        wedge = cv2.resize(texture, (48, int(rng.choice([1, 8, 8]))), interpolation=cv2.INTER_AREA)
        rays = np.tile(np.vstack([wedge, wedge[::-1]]), (int(rng.integers(2, 9)), 1, 1))
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR | cv2.WARP_FILL_OUTLIERS
        disc = cv2.warpPolar(cv2.resize(rays, (48, 128)), (64, 64), (32, 32), 46, flags)
        pixels = cv2.resize(disc, (width, height))
    inside = cv2.distanceTransform(np.pad(mask, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    depth = np.asarray(inside / max(float(inside.max()), 1))
    if rng.random() < 0.3:
        pixels[depth < rng.uniform(0.08, 0.35)] = texture[0, 0]
    if rng.random() < 0.4:  # rounded, and lit from one side
        slope = cv2.Sobel(cv2.GaussianBlur(np.sqrt(depth), (0, 0), 2), -1, 0, 1)
        light = 0.6 + 0.5 * np.sqrt(depth) + rng.uniform(0, 1.5) * slope
        pixels = cv2.convertScaleAbs(pixels * np.maximum(light, 0)[..., None])
    return np.dstack([pixels, mask])


def silhouette(rng: np.random.Generator) -> np.ndarray:
    """The mask of an ellipse, a box, a polygon, a blob or a letter, of any proportions."""
    kind, corners = rng.integers(5), 48
    if kind == 4:
        letter, width = str(rng.choice(_LETTERS)), int(rng.integers(5, 22))
        mask = cv2.putText(np.zeros((140, 140), "uint8"), letter, (20, 95), 0, 3.2, [255], width)
        left, top, across, down = cv2.boundingRect(mask)
        return mask[top : top + down, left : left + across]
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    radii = np.ones(corners)
    if kind == 1:
        radii = (np.cos(angles) ** 12 + np.sin(angles) ** 12) ** (-1 / 12)
    elif kind == 2:
        angles = np.sort(rng.choice(angles, rng.integers(4, 9), replace=False))
        radii = rng.uniform(0.6, 1, len(angles))
    elif kind == 3:
        waves = [np.sin(k * angles + rng.uniform(0, 7)) * rng.normal(0, 0.4 / k) for k in (2, 3, 5)]
        radii = np.clip(0.75 + sum(waves), 0.15, 1)
    halves = 48 * np.array([1, log_uniform(rng, 0.25, 1) ** rng.integers(2)])
    points = halves * (1 + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]))
    mask = np.zeros(2 * halves[::-1].astype(int) + 2, "uint8")
    return cv2.fillPoly(mask, [points.astype("int32")], [255], cv2.LINE_AA)


def _colour(rng: np.random.Generator) -> np.ndarray:
    """Most things in the world are nearly grey."""
    return np.clip(rng.uniform(0, 265) + rng.normal(0, rng.choice([6, 25, 70]), 3), 0, 255)


def _mixed(canvas: np.ndarray, colour: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return (canvas + shares[..., None] * (colour - canvas)).astype("uint8")


def _smooth_noise(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    cells = rng.standard_normal((rows, columns), "float32")
    return cv2.resize(cells, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)


def _noise(rng: np.random.Generator) -> np.ndarray:
    """Shading and texture of several grains, some of them drawn out as in wood."""
    strength, is_streaked = log_uniform(rng, 1, 22), rng.random() < 0.3
    layers = [
        rng.uniform(0, strength)
        * _smooth_noise(rng, grain, min(grain, 6) if is_streaked else grain)
        for grain in (5, 14, 40, 110)
    ]
    return sum(layers, rng.uniform(0, 22) * _smooth_noise(rng, 2, 2))


def _pattern(rng: np.random.Generator) -> np.ndarray:
    """From 0 to 1: stripes, checks, a grid, dots, or blotches like leaves against the sky."""
    kind, period, angle = rng.integers(5), log_uniform(rng, 5, 90), rng.uniform(0, np.pi)
    bend = rng.choice([0, 2, 10]) * _smooth_noise(rng, 4, 4)
    y, x = np.mgrid[:SIDE, :SIDE].astype("float32") + bend
    along = np.sin(2 * np.pi / period * (x * np.cos(angle) + y * np.sin(angle)))
    across = np.sin(2 * np.pi / period * (y * np.cos(angle) - x * np.sin(angle)))
    if kind == 4:
        level = sum(_smooth_noise(rng, grain, grain) for grain in (5, 16, 50, 100))
    else:
        level = (along, along * across, np.maximum(along, across) - 0.9, along + across - 1.2)[kind]
    return np.clip(0.5 + level * log_uniform(rng, 0.5, 20), 0, 1)


def _draw_thing(
    canvas: np.ndarray, rng: np.random.Generator, size: float, colour: list[float]
) -> None:
    at, kind, angle = rng.integers(0, SIDE, 2), rng.integers(6), rng.uniform(0, 180)
    place, sides = at.tolist(), [int(size), int(size * rng.uniform(0.2, 1))]
    width = int(rng.integers(1, 3 + int(size) // 6))
    if kind < 2:
        cv2.ellipse(canvas, place, sides, angle, 0, 360, colour, width if kind else -1, cv2.LINE_AA)
    elif kind == 2:
        corners = at + rng.normal(0, size, (rng.integers(3, 6), 2))
        cv2.fillPoly(canvas, [corners.astype("int32")], colour, cv2.LINE_AA)
    elif kind == 3:
        box = cv2.boxPoints((place, np.multiply(sides, 2).tolist(), angle * rng.integers(2)))
        cv2.fillPoly(canvas, [box.astype("int32")], colour, cv2.LINE_AA)
    elif kind == 4:
        end = (at + rng.normal(0, 3 * size, 2)).astype(int).tolist()
        cv2.line(canvas, place, end, colour, width, cv2.LINE_AA)
    else:
        text = "".join(rng.choice(_LETTERS, 5))
        cv2.putText(
            canvas, text, place, cv2.FONT_HERSHEY_SIMPLEX, size / 45, colour, 1 + width // 3
        )
