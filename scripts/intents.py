"""Trains on requests with one intent, and names every intent of a mixed one. See docs/sequences.md.

The folder holds train.tsv, test.tsv, mixed_validation.tsv and mixed_test.tsv, with the columns
`text` and `intents`. Settings and thresholds are chosen on mixed_validation alone.
"""

import argparse
import csv
import itertools
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import layers, ops

import keras_pscaps as kp

PADDING, UNKNOWN = 0, 1
EPOCHS, BATCH, HIDDEN_WORDS, LONGEST = 6, 64, 0.1, 24


class Settings(NamedTuple):
    """`depth` counts the convolutions."""

    depth: int
    negative_weight: float


GRID = [Settings(*each) for each in itertools.product((1, 2), (0.5, 2.0))]
CHOSEN = {"capsules": Settings(2, 2.0), "max_pool": Settings(2, 0.5)}


class Requests:
    def __init__(self, folder: Path) -> None:
        self.folder, rows = folder, self._rows(folder / "train.tsv")
        counts = Counter(word for row in rows for word in row["text"].split())
        known = sorted(word for word, count in counts.items() if count > 1)
        self.numbers = {word: number for number, word in enumerate(known, UNKNOWN + 1)}
        self.intents = sorted({row["intents"] for row in rows})

    @staticmethod
    def _rows(file: Path) -> list[dict[str, str]]:
        lines = file.read_text("utf-8-sig").splitlines()
        return list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))

    def arrays(self, split: str) -> tuple[np.ndarray, np.ndarray]:
        rows = self._rows(self.folder / f"{split}.tsv")
        words = [[self.numbers.get(word, UNKNOWN) for word in row["text"].split()] for row in rows]
        labels = [np.isin(self.intents, row["intents"].split()) for row in rows]
        return keras.utils.pad_sequences(words, padding="post"), np.array(labels, "float32")


def build(head: str, requests: Requests, settings: Settings) -> keras.Model:
    words, classes = keras.Input((None,), dtype="int32"), len(requests.intents)
    is_word = ops.not_equal(words, PADDING)
    keep = ops.expand_dims(ops.cast(is_word, "float32"), -1)
    x = layers.Dropout(0.3)(layers.Embedding(len(requests.numbers) + 2, 64)(words)) * keep
    x = layers.Conv1D(128, 3, padding="same", activation="relu")(x)
    for _ in range(settings.depth - 1):
        x += layers.Conv1D(128, 3, padding="same", activation="relu")(layers.Dropout(0.2)(x) * keep)
    if head == "capsules":
        capsules = kp.PrimaryCapsReshape(32)(x, mask=is_word)
        scores = kp.CapsuleLength()(kp.PSCapsule(classes, 8)(capsules))
    else:
        scores = layers.GlobalMaxPooling1D()(layers.Dense(classes, "sigmoid")(x) * keep)
    return keras.Model(words, scores)


def train(head: str, requests: Requests, settings: Settings, seed: int) -> keras.Model:
    keras.utils.set_random_seed(seed)
    rng, (words, labels) = np.random.default_rng(seed), requests.arrays("train")
    assert (labels.sum(axis=1) == 1).all(), "every training request must have one intent"
    words = words[:, :LONGEST]
    model, steps = build(head, requests, settings), EPOCHS * len(words) // BATCH
    optimizer = keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(5e-3, steps))
    model.compile(optimizer, kp.MarginLoss(negative_weight=settings.negative_weight))
    rows = np.concatenate([rng.permutation(len(words)) for _ in range(EPOCHS)])
    is_hidden = (rng.random(words[rows].shape) < HIDDEN_WORDS) & (words[rows] != PADDING)
    shown = np.where(is_hidden, UNKNOWN, words[rows])
    model.fit(shown, labels[rows], BATCH, shuffle=False, verbose=0)
    return model


def measure(model: keras.Model, requests: Requests, split: str) -> dict[str, float]:
    """How often the best k intents are the true k, and how often the set over the threshold is."""

    def gaps(name: str) -> tuple[np.ndarray, np.ndarray]:
        words, labels = requests.arrays(name)
        scores = model.predict(words, 256, verbose=0)
        return np.where(labels, scores, 1).min(axis=1), np.where(labels, 0, scores).max(axis=1)

    def exact(weakest: np.ndarray, rival: np.ndarray, threshold: Any) -> np.ndarray:
        return ((weakest >= threshold) & (rival < threshold)).mean(axis=-1)

    thresholds = np.arange(1, 100) / 100
    threshold = thresholds[exact(*gaps("mixed_validation"), thresholds[:, None]).argmax()]
    weakest, rival = gaps(split)
    return {"top_k": (weakest > rival).mean(), "exact_set": float(exact(weakest, rival, threshold))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=("tune", "score"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--heads", nargs="+", choices=CHOSEN, default=list(CHOSEN))
    args = parser.parse_args()
    requests, is_tuning = Requests(args.folder), args.action == "tune"
    for head in args.heads:
        runs = [(each, 0) for each in GRID] if is_tuning else [(CHOSEN[head], s) for s in range(3)]
        for settings, seed in runs:
            model = train(head, requests, settings, seed)
            figures = measure(model, requests, "mixed_validation" if is_tuning else "mixed_test")
            if not is_tuning:
                figures["single"] = measure(model, requests, "test")["top_k"]
            text = "  ".join(f"{name} {100 * value:.1f}" for name, value in figures.items())
            print(f"{head}  {settings}  seed {seed}  {text}", flush=True)


if __name__ == "__main__":
    main()
