"""Augmentation of whole uint8 batches, in NumPy so that it serves every backend."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Augmentation:
    """A random shift over black, a mirror image, and an erased square.

    Attributes:
        crop_padding: The largest shift, in pixels, unless the canvas allows more.
        flip: Mirror half of the images left to right.
        canvas: The output's side over the input's.
        cutout: The erased square's side over the input's.
    """

    crop_padding: int = 0
    flip: bool = False
    canvas: float = 1.0
    cutout: float = 0.0

    def output_size(self, height: int, width: int) -> tuple[int, int]:
        return round(height * self.canvas), round(width * self.canvas)

    def __call__(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        count, height, width, channels = images.shape
        out_height, out_width = self.output_size(height, width)
        # The canvas gives part of the shift. One pixel is kept, so objects also meet the edge.
        pad = max(self.crop_padding - (out_height - height) // 2, min(self.crop_padding, 1))
        tops = rng.integers(out_height - height + 2 * pad + 1, size=count)
        lefts = rng.integers(out_width - width + 2 * pad + 1, size=count)
        mirrored = rng.random((count,)) < (0.5 if self.flip else 0)
        padded = np.zeros((count, out_height + 2 * pad, out_width + 2 * pad, channels), np.uint8)
        for target, image, top, left, mirror in zip(
            padded, images, tops, lefts, mirrored, strict=True
        ):
            target[top : top + height, left : left + width] = image[:, ::-1] if mirror else image
        batch = padded[:, pad : pad + out_height, pad : pad + out_width].copy()
        if self.cutout:
            self._erase(batch, round(self.cutout * min(height, width)), rng)
        return batch

    @staticmethod
    def _erase(batch: np.ndarray, side: int, rng: np.random.Generator) -> None:
        corners = rng.integers(batch.shape[1:3], size=(len(batch), 2)) - side // 2
        for image, (top, left) in zip(batch, corners, strict=True):
            image[max(top, 0) : top + side, max(left, 0) : left + side] = 0
