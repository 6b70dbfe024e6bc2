"""Other light on an object, and another camera on a whole scene."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from PIL import Image

from keras_pscaps.scenes.made_up import log_uniform
from keras_pscaps.scenes.transforms import Example

_LEVELS = np.linspace(0, 1, 256)[:, None]


def relit(pixels: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    """RGB pixels with another brightness, contrast, tint and depth of colour."""

    def factor(reach: float, count: int = 1) -> np.ndarray:
        return np.exp(strength * rng.uniform(-reach, reach, count))

    levels = (_LEVELS ** factor(0.4) - 0.5) * factor(0.25) + 0.5
    table = np.clip(255 * levels * factor(0.25) * factor(0.08, 3), 0, 255).astype("uint8")
    depth = factor(0.4)
    mixing = depth * np.eye(3) + (1 - depth) / 3
    return cv2.transform(cv2.LUT(pixels, table[None]), mixing)


def shaded(pixels: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    """Lit more in some parts than in others."""
    light = np.exp(0.2 * strength * rng.standard_normal((2, 3), "float32"))
    light = cv2.resize(light, pixels.shape[1::-1])
    return cv2.convertScaleAbs(pixels * light[..., None])


@dataclass(frozen=True)
class Camera:
    """Gives a scene other colours, and sometimes fewer pixels, noise and JPEG's blocks."""

    strength: float = 1.0

    def __call__(self, example: Example, rng: np.random.Generator) -> Example:
        pixels = relit(np.asarray(example.image), rng, self.strength * rng.uniform(0.2, 1))
        # A small object is enlarged to be searched, and its camera's noise with it.
        shrink = log_uniform(rng, 1, 3) if rng.random() < 0.35 else 1
        pixels = cv2.resize(
            pixels, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA
        )
        if rng.random() < 0.4:
            noise = rng.uniform(0, 6) * rng.standard_normal((*pixels.shape[:2], 1), "float32")
            pixels = np.clip(pixels + noise, 0, 255).astype("uint8")
        if rng.random() < 0.3:
            quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 96))]
            pixels = np.asarray(cv2.imdecode(cv2.imencode(".jpg", pixels, quality)[1], 1))
        return replace(example, image=Image.fromarray(cv2.resize(pixels, example.image.size)))
