"""Other light on an object, and another camera on a whole scene."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from PIL import Image

from keras_pscaps.scenes.made_up import log_uniform
from keras_pscaps.scenes.recipe import SceneRecipe
from keras_pscaps.scenes.transforms import Example

# An enlarged object had at least so many pixels a side, and is never needed past this zoom.
_FEWEST_PIXELS, _LARGEST_ENLARGED = 18, 1.1
_SHADES = 32
_LEVELS = np.linspace(0, 1, 256)[:, None]


def mean_colour(cut_out: np.ndarray) -> np.ndarray:
    """Of RGBA pixels. It is raised a little, so that a ratio of two dark colours stays modest."""
    return np.array(cv2.mean(cut_out, np.ascontiguousarray(cut_out[..., 3]))[:3]) + 10


def coloured_like(thing: np.ndarray, model: np.ndarray) -> np.ndarray:
    """RGBA pixels in the colours of another cut-out: the darkest gets its darkest, and so on."""

    def lightness(pixels: np.ndarray) -> np.ndarray:
        return pixels[..., :3].sum(axis=-1)

    colours = model[model[..., 3] >= model[..., 3].max() / 2][:, :3]
    colours = colours[np.argsort(lightness(colours), kind="stable")]
    ramp = cv2.resize(colours[None], (_SHADES, 1), interpolation=cv2.INTER_AREA)[0]
    own = lightness(thing)
    shown = np.sort(own[thing[..., 3] >= thing[..., 3].max() / 2])
    ranks = np.searchsorted(shown, own) + np.searchsorted(shown, own, "right")
    shades = ranks * (_SHADES - 1) // (2 * len(shown))
    return np.dstack([ramp[shades], thing[..., 3]])


def relit(
    pixels: np.ndarray, rng: np.random.Generator, strength: float, gains: np.ndarray | float = 1.0
) -> np.ndarray:
    """RGB pixels, times `gains`, with another brightness, contrast, tint and depth of colour."""

    def factor(reach: float, count: int = 1) -> np.ndarray:
        return np.exp(strength * rng.uniform(-reach, reach, count))

    levels = ((_LEVELS * gains) ** factor(0.4) - 0.5) * factor(0.25) + 0.5
    table = np.clip(255 * levels * factor(0.25) * factor(0.08, 3), 0, 255).astype("uint8")
    depth = factor(0.4)
    mixing = depth * np.eye(3) + (1 - depth) / 3
    return cv2.transform(cv2.LUT(pixels, table[None]), mixing)


def lit_anew(
    pixels: np.ndarray, gains: np.ndarray | float, recipe: SceneRecipe, rng: np.random.Generator
) -> np.ndarray:
    """One thing in an uneven light of its own, which makes fine detail stronger or fainter."""
    strength = recipe.light * rng.uniform(0, 0.8)
    pixels = relit(pixels, rng, strength, gains)
    if rng.random() < recipe.grey:
        pixels = cv2.transform(pixels, np.full((3, 3), 1 / 3))
    relief = float(np.exp(recipe.light * rng.uniform(-0.7, 0.9)))
    smooth = cv2.blur(pixels, (3 + min(pixels.shape[:2]) // 8,) * 2)
    pixels = cv2.addWeighted(pixels, relief, smooth, 1 - relief, 0)
    light = np.exp(0.2 * strength * rng.standard_normal((2, 3), "float32"))
    return cv2.convertScaleAbs(pixels * cv2.resize(light, pixels.shape[1::-1])[..., None])


@dataclass(frozen=True)
class Camera:
    """Gives a scene other colours, and sometimes fewer pixels, noise and JPEG's blocks."""

    strength: float
    object_size: float

    def __call__(self, example: Example, rng: np.random.Generator) -> Example:
        pixels = relit(np.asarray(example.image), rng, self.strength * rng.uniform(0.2, 1))
        # A small object is enlarged to be searched, and its camera's noise with it.
        side = example.zoom * self.object_size
        may_be_enlarged = example.zoom < _LARGEST_ENLARGED and not example.is_clear
        is_enlarged = rng.random() < 0.5 and may_be_enlarged
        shrink = log_uniform(rng, 1, max(side / _FEWEST_PIXELS, 1)) if is_enlarged else 1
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
