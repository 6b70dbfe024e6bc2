"""Batches of made scenes and their boxes, for a detector."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from keras_pscaps.data.decode import to_pixels
from keras_pscaps.data.pipeline import Batch, BatchSource
from keras_pscaps.scenes.transforms import Example, Transform
from keras_pscaps.windows import IGNORED, PADDING


@dataclass(frozen=True)
class SceneBatches(BatchSource):
    """uint8 scenes (B, H, W, C), with (B, most_objects, 5) rows as `WindowLoss` takes them.

    A scene starts blank, and passes through each of the transforms.
    """

    transforms: Sequence[Transform]
    shape: tuple[int, int, int]
    most_objects: int
    batch_size: int
    steps: int
    seed: int

    @property
    def examples(self) -> int:
        return self.steps * self.batch_size

    def scene(self, epoch: int, index: int) -> Example:
        rng = np.random.default_rng([self.seed, epoch, index])
        example = Example(Image.new("RGB", self.shape[1::-1]))
        for transform in self.transforms:
            example = transform(example, rng)
        return example

    def batch(self, epoch: int, step: int, shard: int = 0, shards: int = 1) -> Batch:
        rows = range(shard, self.batch_size, shards)
        images = np.empty((len(rows), *self.shape), np.uint8)
        objects = np.full((len(rows), self.most_objects, 5), PADDING, np.float32)
        for image, listed, row in zip(images, objects, rows, strict=True):
            scene = self.scene(epoch, step * self.batch_size + row)
            image[:] = to_pixels(scene.image, self.shape[2])
            found = np.column_stack([scene.boxes, scene.labels])
            if len(found) > self.most_objects:
                # The objects left off the list must not be taught as background.
                everywhere = [0, 0, self.shape[1], self.shape[0], IGNORED]
                found = np.vstack([found[: self.most_objects - 1], everywhere])
            listed[: len(found)] = found
        return images, objects
