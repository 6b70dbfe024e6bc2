"""One picture of a file, and the steps from what is stored to upright 8-bit pixels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from keras_pscaps.depth import is_opacity, to_8_bits

_FIRST_SIDEWAYS_ORIENTATION = 5
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Bands(NamedTuple):
    """Stored numbers of any depth. `colour` is (H, W, C), and `mode` is Pillow's name for it."""

    colour: np.ndarray
    opacity: np.ndarray | None
    mode: str
    is_inverted: bool = False

    @classmethod
    def of(cls, pixels: np.ndarray) -> "Bands":
        """From grey or RGB pixels, either of which may end with their opacity."""
        pixels = np.atleast_3d(pixels)
        count = 1 if pixels.shape[2] < 3 else 3
        opacity = pixels[..., count] if pixels.shape[2] > count else None
        return cls(pixels[..., :count], opacity, "L" if count == 1 else "RGB")

    def image(self, name: str, white: float | None) -> Image.Image:
        colour = to_8_bits(self.colour, name, white)
        colour = 255 - colour if self.is_inverted else colour
        image = Image.frombytes(self.mode, colour.shape[1::-1], colour.tobytes())
        image = image if self.mode in ("L", "RGB") else image.convert("RGB")
        if self.opacity is not None:
            opaque = None if is_opacity(self.opacity) else 2**16 - 1
            image.putalpha(Image.fromarray(to_8_bits(self.opacity, name, opaque)))
        return image


@dataclass(frozen=True)
class Page:
    """What a file's header says of one picture.

    Attributes:
        name: What messages call it.
        stored_size: The (width, height) before it is turned upright.
        orientation: As in EXIF, from 1 to 8.
        is_deep: Its white is not stated, and `read` gives `Bands`.
        read: Decodes it. It may shrink the picture by up to the factor that it is given.
    """

    name: str
    stored_size: tuple[int, int]
    orientation: int
    is_grey: bool
    is_deep: bool
    read: Callable[[int], Image.Image | Bands]

    @property
    def size(self) -> tuple[int, int]:
        """The upright (width, height)."""
        width, height = self.stored_size
        is_sideways = self.orientation >= _FIRST_SIDEWAYS_ORIENTATION
        return (height, width) if is_sideways else (width, height)

    def image(self, white: float | None = None, reduction: int = 1) -> Image.Image:
        """Upright, 8-bit, and grey or RGB. Transparent parts become white."""
        stored = self.read(reduction)
        image = stored.image(self.name, white) if isinstance(stored, Bands) else stored
        turn = TURNS.get(self.orientation)
        image = image.copy() if turn is None else image.transpose(turn)
        image.info = {key: value for key, value in image.info.items() if key == "transparency"}
        if image.has_transparency_data:
            paper = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(paper, image.convert("RGBA"))
        mode = "L" if self.is_grey else "RGB"
        return image if image.mode == mode else image.convert(mode)
