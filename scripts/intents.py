"""Trains on requests with one intent, and names every intent of a mixed one. See docs/sequences.md.

The folder holds train.tsv, test.tsv, mixed_validation.tsv and mixed_test.tsv, with the columns
`text` and `intents`. Settings and thresholds are chosen on mixed_validation alone.
"""

import argparse
import csv
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
from huggingface_hub import snapshot_download
from keras import layers, ops
from safetensors import safe_open

import keras_pscaps as kp

PADDING, UNKNOWN = 0, 1
BATCH, LONGEST = 64, 24
MINILM = "sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
NEGATIVE_WEIGHTS = (0.5, 1.0, 2.0)
CHOSEN = {"capsules": 1.0, "max_pool": 1.0}

Rows = list[dict[str, str]]


def read(folder: Path, split: str) -> Rows:
    lines = (folder / f"{split}.tsv").read_text("utf-8-sig").splitlines()
    return list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))


class OwnWords:
    """Vectors that are learnt for the words of the training requests."""

    epochs, learning_rate, hidden_share = 6, 5e-3, 0.1

    def __init__(self, rows: Rows) -> None:
        counts = Counter(word for row in rows for word in row["text"].split())
        known = sorted(word for word, count in counts.items() if count > 1)
        self.numbers = {word: number for number, word in enumerate(known, UNKNOWN + 1)}

    def tokens(self, word: str) -> Iterator[int]:
        yield self.numbers.get(word, UNKNOWN)

    def embed(self, tokens: Any) -> Any:
        return layers.Dropout(0.3)(layers.Embedding(len(self.numbers) + 2, 64)(tokens))


class WordPieces:
    """MiniLM's table of vectors, frozen, and none of its other layers."""

    epochs, learning_rate, hidden_share = 4, 3e-3, 0.05

    def __init__(self, folder: Path) -> None:
        pieces = (folder / "vocab.txt").read_text("utf-8").split("\n")
        self.numbers = {piece: number for number, piece in enumerate(pieces)}
        weights = safe_open(folder / "model.safetensors", "np")
        table = weights.get_tensor("embeddings.word_embeddings.weight")
        self.table = 0.3 * table / table.std()

    def tokens(self, word: str) -> Iterator[int]:
        mark = ""
        while word:
            end = max(
                (n for n in range(1, len(word) + 1) if mark + word[:n] in self.numbers), default=1
            )
            yield self.numbers.get(mark + word[:end], UNKNOWN)
            word, mark = word[end:], "##"

    def embed(self, tokens: Any) -> Any:
        frozen = layers.Embedding(*self.table.shape, weights=self.table, trainable=False)
        return layers.Dense(128)(layers.Dropout(0.2)(frozen(tokens)))


Reader = OwnWords | WordPieces


def tokens_of(rows: Rows, reader: Reader) -> np.ndarray:
    texts = (row["text"].split() for row in rows)
    tokens = [[token for word in words for token in reader.tokens(word)] for words in texts]
    return keras.utils.pad_sequences(tokens, padding="post")


def labels_of(rows: Rows, intents: list[str]) -> np.ndarray:
    return np.array([np.isin(intents, row["intents"].split()) for row in rows], "float32")


def build(head: str, reader: Reader, classes: int) -> keras.Model:
    tokens = keras.Input((None,), dtype="int32")
    is_word = ops.not_equal(tokens, PADDING)
    keep = ops.expand_dims(ops.cast(is_word, "float32"), -1)
    x = layers.Conv1D(128, 3, padding="same", activation="relu")(reader.embed(tokens) * keep)
    x += layers.Conv1D(128, 3, padding="same", activation="relu")(layers.Dropout(0.2)(x) * keep)
    if head == "capsules":
        capsules = kp.PrimaryCapsReshape(32)(x, mask=is_word)
        scores = kp.CapsuleLength()(kp.PSCapsule(classes, 8)(capsules))
    else:
        scores = layers.GlobalMaxPooling1D()(layers.Dense(classes, "sigmoid")(x) * keep)
    return keras.Model(tokens, scores)


class IntentNamer:
    """The mean of one network for each reader. They err on different requests."""

    def __init__(
        self, rows: Rows, readers: list[Reader], head: str, negative_weight: float, seed: int
    ) -> None:
        keras.utils.set_random_seed(seed)
        self.intents = sorted({name for row in rows for name in row["intents"].split()})
        self.networks = {reader: build(head, reader, len(self.intents)) for reader in readers}
        rng, labels = np.random.default_rng(seed), labels_of(rows, self.intents)
        assert (labels.sum(axis=1) == 1).all(), "every training request must have one intent"
        for reader, model in self.networks.items():
            order = np.concatenate([rng.permutation(len(rows)) for _ in range(reader.epochs)])
            rate = keras.optimizers.schedules.CosineDecay(reader.learning_rate, len(order) // BATCH)
            model.compile(
                keras.optimizers.Adam(rate), kp.MarginLoss(negative_weight=negative_weight)
            )
            shown = tokens_of(rows, reader)[order, :LONGEST]
            shown[(rng.random(shown.shape) < reader.hidden_share) & (shown != PADDING)] = UNKNOWN
            model.fit(shown, labels[order], BATCH, shuffle=False, verbose=0)

    def gaps(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """For each request, the score of its weakest true intent, and of the best false one."""
        each = [m.predict(tokens_of(rows, r), 256, verbose=0) for r, m in self.networks.items()]
        scores, labels = np.mean(each, axis=0), labels_of(rows, self.intents)
        return np.where(labels, scores, 1).min(axis=1), np.where(labels, 0, scores).max(axis=1)


def measure(namer: IntentNamer, folder: Path, split: str) -> dict[str, float]:
    """How often the best k intents are the true k, and how often the set over the threshold is."""

    def exact(weakest: np.ndarray, rival: np.ndarray, threshold: Any) -> np.ndarray:
        return ((weakest >= threshold) & (rival < threshold)).mean(axis=-1)

    thresholds, validation = np.arange(1, 100) / 100, namer.gaps(read(folder, "mixed_validation"))
    threshold = thresholds[exact(*validation, thresholds[:, None]).argmax()]
    weakest, rival = namer.gaps(read(folder, split))
    return {"top_k": (weakest > rival).mean(), "exact_set": float(exact(weakest, rival, threshold))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=("tune", "score"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--heads", nargs="+", choices=CHOSEN, default=list(CHOSEN))
    parser.add_argument("--own-words", action="store_true", help="leave MiniLM's vectors out")
    args = parser.parse_args()
    rows, is_tuning = read(args.folder, "train"), args.action == "tune"
    readers: list[Reader] = [OwnWords(rows)]
    if not args.own_words:
        files = ["vocab.txt", "model.safetensors"]
        home = snapshot_download(MINILM[0], revision=MINILM[1], allow_patterns=files)
        readers.append(WordPieces(Path(home)))
    for head in args.heads:
        trials = [(weight, 0) for weight in NEGATIVE_WEIGHTS]
        for weight, seed in trials if is_tuning else [(CHOSEN[head], seed) for seed in range(3)]:
            start = time.perf_counter()
            namer = IntentNamer(rows, readers, head, weight, seed)
            figures = measure(namer, args.folder, "mixed_validation" if is_tuning else "mixed_test")
            if not is_tuning:
                figures["single"] = measure(namer, args.folder, "test")["top_k"]
            text = "  ".join(f"{name} {100 * value:.2f}" for name, value in figures.items())
            seconds = time.perf_counter() - start
            print(f"{head}  weight {weight}  seed {seed}  {text}  {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
