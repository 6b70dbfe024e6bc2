"""Trains a detector on small upright images, and scores it on test images at random angles.

    python scripts/train_any_angle.py --data mnist --run runs/any_angle --ship mnist_any_angle

With --plain-cnn, it trains the rival: the same backbone under a convolution, with no turned
copies, on the same scenes at random angles. A stopped run goes on from its last epoch.
"""

import argparse
import json
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
from PIL import Image, ImageChops, ImageOps

import keras_pscaps as kp
from keras_pscaps.data.split import first_of_each_class
from keras_pscaps.files import write_json
from keras_pscaps.models.info import update_info
from keras_pscaps.models.precision import float32_copy
from keras_pscaps.models.pretrained import write_pretrained
from keras_pscaps.scenes.batches import SceneBatches
from keras_pscaps.scenes.transforms import Example, Transform, Upright, turned
from keras_pscaps.windows import BEYOND

SCENE_SHAPE = (64, 64, 1)
CELL, TEST_SIDE = 44, 40
EPOCHS, BATCH_SIZE = 5, 16
THRESHOLD = 0.25
DIGITS_WITH_ONE_WAY_UP = (2, 3, 4, 5, 7)


@dataclass(frozen=True)
class FourSingles:
    """Lays images on black, one in each quarter, and each posed by itself. A few are left out."""

    images: np.ndarray
    labels: np.ndarray
    flip: bool
    pose: Transform

    def __call__(self, example: Example, rng: np.random.Generator) -> Example:
        for quarter in np.ndindex(2, 2):
            corner = 1 + 30 * np.array(quarter) + rng.integers(-2, 3, 2) + (32 - CELL) // 2
            single = self.pose(self._single(rng), rng) if rng.random() < 0.9 else _grey_square(rng)
            layer = Image.new("RGB", example.image.size)
            layer.paste(single.image, tuple(corner))
            example = replace(example, image=ImageChops.lighter(example.image, layer))
            example = example.adding(single.boxes + np.tile(corner, 2), single.labels)
        # What lies beyond a photo's edge is grey, and that edge may run at any angle.
        is_inside = Image.new("L", example.image.size, 255).rotate(rng.uniform(0, 90))
        grey = Image.new("RGB", example.image.size, (BEYOND,) * 3)
        return replace(example, image=Image.composite(example.image, grey, is_inside))

    def _single(self, rng: np.random.Generator) -> Example:
        row, side = rng.integers(len(self.labels)), int(rng.integers(25, 32))
        image, cell = Image.fromarray(self.images[row, ..., 0]), Image.new("L", (CELL, CELL))
        image = ImageOps.mirror(image) if self.flip and rng.random() < 0.5 else image
        cell.paste(image.resize((side, side), Image.Resampling.BILINEAR), ((CELL - side) // 2,) * 2)
        box = cell.point(lambda level: level > 32).getbbox() or (0, 0, CELL, CELL)
        return Example(cell.convert("RGB"), np.array([box], float), self.labels[row, None])


def _grey_square(rng: np.random.Generator) -> Example:
    square = Image.new("RGB", (CELL - 16,) * 2, (int(rng.choice([0, BEYOND])),) * 3)
    return Example(ImageOps.expand(square, 8).rotate(rng.uniform(0, 90)))


def at_any_angle(example: Example, rng: np.random.Generator) -> Example:
    return turned(example, rng.uniform(0, 360), beyond=0)


def train(args: argparse.Namespace, data: kp.ImageData) -> keras.Model:
    images, labels = data.arrays("train")
    rows = first_of_each_class(labels, args.per_class * data.num_classes)
    keras.utils.set_random_seed(args.seed)
    head = "conv_window" if args.plain_cnn else "ps_window"
    model = kp.build_model(
        head, data.name, input_shape=SCENE_SHAPE, depth=2, any_angle=not args.plain_cnn
    )
    turns = kp.model_info(model)["turns"]
    pose = Upright(180 / turns, wrong=0.5, beyond=0) if turns else at_any_angle
    scenes = FourSingles(images[rows], labels[rows], args.flip, pose)
    batches = SceneBatches([scenes], SCENE_SHAPE, 4, BATCH_SIZE, args.steps // EPOCHS, args.seed)
    trainer = kp.detection_trainer(model, args.steps)
    backup = keras.callbacks.BackupAndRestore(str(args.run / "backup"), delete_checkpoint=False)
    trainer.fit(batches.dataset(), epochs=EPOCHS, callbacks=[backup], shuffle=False, verbose=2)
    model = float32_copy(model)
    update_info(model, dataset=None, plan={"scale": 1.0}, threshold=THRESHOLD)
    return model


def score(model: keras.Model, singles: Any) -> dict[str, Any]:
    """An image is right if the best find in it names its class. No find is a wrong answer."""
    images, labels = singles.arrays()
    angles = np.random.default_rng(0).uniform(0, 360, len(labels))
    framed = (Image.fromarray(x[..., 0]) for x in images)
    pictures = (
        ImageOps.expand(picture, (TEST_SIDE - picture.width) // 2).rotate(
            angle, Image.Resampling.BILINEAR
        )
        for picture, angle in zip(framed, angles, strict=True)
    )
    best = [finds[:1] for finds in kp.Detector(model).each(pictures, sizes=(1, 1))]
    is_right = [finds.labels.tolist() == [label] for finds, label in zip(best, labels, strict=True)]
    errors = [
        abs((finds.angles[0] - angle + 180) % 360 - 180) if len(finds) else 180
        for finds, angle, label in zip(best, angles, labels, strict=True)
        if finds.angles is not None and label in DIGITS_WITH_ONE_WAY_UP
    ]
    angle_error = float(np.median(errors)) if errors else None
    return {"images": len(labels), "accuracy": float(np.mean(is_right)), "angle_error": angle_error}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", default="mnist", help="a data set of 28×28 grey images")
    add("--run", type=Path, required=True, help="for the backup, the model and its figures")
    add("--steps", type=int, default=5000)
    add("--per-class", type=int, default=10**6, help="train on only so many images of each class")
    add("--flip", action="store_true", help="mirror half of the training images")
    add("--plain-cnn", action="store_true")
    add("--seed", type=int, default=0)
    add("--split", default="test", choices=("test", "validation"), help="what to score on")
    add("--limit", type=int, help="score only so many images")
    add("--ship", metavar="NAME", help="put the model into the package under this name")
    args = parser.parse_args()
    data, start = kp.load_dataset(args.data, validation_split=0.02), time.perf_counter()
    model = train(args, data)
    minutes = (time.perf_counter() - start) / 60
    kp.save_model(model, args.run / "model.keras")
    if args.ship:
        print(write_pretrained(model, args.ship))
    figures = score(model, data.split(args.split).sample(args.limit)) | {"minutes": minutes}
    write_json(args.run / "figures.json", figures)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
