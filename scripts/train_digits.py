"""Trains the pretrained `digits` detector on MNIST's training digits, or scores it.

python scripts/train_digits.py train --data path/to/mnist
python scripts/train_digits.py score --data path/to/mnist

`train` goes on from its last epoch if it was stopped, and puts the model into the package.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import keras
import numpy as np
from digit_pages import PageView, whole_page
from reporting import RESULTS

import keras_pscaps as kp
from keras_pscaps.data.box_data import Photo
from keras_pscaps.evaluation.detection import LOWEST_SCORE, Scorecard
from keras_pscaps.files import write_json
from keras_pscaps.models.info import update_info
from keras_pscaps.models.precision import float32_copy
from keras_pscaps.models.pretrained import write_pretrained
from keras_pscaps.scenes.batches import SceneBatches

SCENE_SHAPE = (96, 96, 1)
EPOCHS, BATCH_SIZE = 10, 12
# With the default pyramid, this finds digits from about 20 to 370 pixels high.
SCALE = 1 / 3
DIGITS_ON_A_PAGE = 30
EMPTY_PAGE_MARGIN = 0.03


def score_pages(model: keras.Model, split: Any, pages: int, count: int, seed: int = 0) -> Scorecard:
    digits, labels = split.arrays()
    detector, photos, found = kp.Detector(model), [], []
    for index in range(pages):
        page = whole_page(digits, labels, count, np.random.default_rng([count, index, seed]))
        photos.append(Photo.of("", page.image.size[::-1], page.boxes, page.labels))
        found += detector(page.image, threshold=LOWEST_SCORE)
    return Scorecard(photos, found)


def choose_threshold(model: keras.Model, split: Any) -> float:
    """The best for F1 on held-out digits, or higher if an empty page comes close to that."""
    best = score_pages(model, split, 10, DIGITS_ON_A_PAGE, seed=1).best_threshold()
    empty = score_pages(model, split, 40, 0, seed=1).found
    highest = max(float(finds.scores.max(initial=0)) for finds in empty)
    print(f"Best for F1: {best}. Highest score on an empty page: {highest:.2f}.")
    return round(max(best, highest + EMPTY_PAGE_MARGIN), 2)


def train(args: argparse.Namespace) -> None:
    data = kp.load_dataset(args.data, validation_split=0.02)
    keras.utils.set_random_seed(0)
    model = kp.build_model(
        "ps_window", "mnist", input_shape=SCENE_SHAPE, depth=2, precision=args.precision
    )
    view = PageView(*data.arrays("train"))
    batches = SceneBatches([view], SCENE_SHAPE, 16, BATCH_SIZE, args.steps, seed=0)
    trainer = kp.detection_trainer(model, EPOCHS * args.steps)
    backup = keras.callbacks.BackupAndRestore(str(args.run / "backup"), delete_checkpoint=False)
    trainer.fit(batches.dataset(), epochs=EPOCHS, callbacks=[backup], shuffle=False, verbose=2)
    model = float32_copy(model)
    update_info(model, dataset=None, plan={"scale": SCALE})
    kp.save_model(model, args.run / "model.keras")
    kp.set_threshold(model, choose_threshold(model, data.split("validation")))
    print(write_pretrained(model, "digits"))


def score(args: argparse.Namespace) -> None:
    model, split = kp.load_model("digits"), kp.load_dataset(args.data).split("test")
    threshold = kp.model_info(model)["threshold"]
    figures = score_pages(model, split, 60, DIGITS_ON_A_PAGE).figures(threshold)
    empty = score_pages(model, split, 30, 0)
    figures["empty_pages"] = len(empty.found)
    figures["finds_on_empty_pages"] = sum(int(np.sum(f.scores >= threshold)) for f in empty.found)
    write_json(RESULTS / "digits.json", figures | {"classes": None})
    print(json.dumps(figures | {"classes": None}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=("train", "score"))
    parser.add_argument("--run", type=Path, default=Path("runs/digits"), help="for the backup")
    parser.add_argument("--data", default="mnist", help="MNIST, by name or as a folder")
    parser.add_argument("--steps", type=int, default=300, help="in each epoch")
    parser.add_argument("--precision", default="float32")
    arguments = parser.parse_args()
    (train if arguments.command == "train" else score)(arguments)
