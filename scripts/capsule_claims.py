"""Prepares digits for `compare --overlap --affine --attack`, or trains on overlapping digits.

    python scripts/capsule_claims.py frames --data mnist --out framed.npz
    python scripts/capsule_claims.py overlaps --data mnist --head ps

`frames` lays each training digit anywhere on 40×40 and each test digit in the middle, so that a
model of a fixed size has room for every test. The published figures come from these commands, in
which `...` stands for `--heads gmp ps ps:uniform efficient --depth 1 --canvas 1` and
`--validation-split 0 --seeds 0 1 2`.

    python scripts/capsule_claims.py frames --data mnist --images 10000 --out framed.npz
    keras-pscaps compare ... --data framed.npz --epochs 2 --overlap --affine --attack --out claims
    keras-pscaps compare ... --data coil20.npz --viewpoints 50 --epochs 8 --batch-size 16 --out coil
"""

import argparse

import keras
import numpy as np

import keras_pscaps as kp
from keras_pscaps.evaluation.unseen import overlapping_pairs

_BORDER, _OVERLAP_BORDER, _BATCH_SIZE = 6, 4, 64


def write_frames(data: kp.ImageData, args: argparse.Namespace) -> None:
    rng, border = np.random.default_rng(0), ((0, 0), *[(_BORDER, _BORDER)] * 2, (0, 0))
    (train, y_train), (test, y_test) = (
        data.split(name).sample(count).arrays()
        for name, count in (("train", args.images), ("test", 2000))
    )
    moves = rng.integers(-_BORDER, _BORDER + 1, (len(train), 2))
    moved = [np.roll(x, move, (0, 1)) for x, move in zip(np.pad(train, border), moves, strict=True)]
    np.savez(args.out, x_train=moved, y_train=y_train, x_test=np.pad(test, border), y_test=y_test)


def train_on_overlaps(data: kp.ImageData, args: argparse.Namespace) -> None:
    keras.utils.set_random_seed(0)
    singles = data.split("train").sample(args.images)
    # Every pass draws new pairs, so that no overlap is seen twice.
    passes = [
        overlapping_pairs(singles, data.num_classes, _OVERLAP_BORDER, seed).arrays()
        for seed in range(args.passes)
    ]
    images, labels = (np.concatenate(parts) for parts in zip(*passes, strict=True))
    steps = -(-len(labels) // _BATCH_SIZE)
    model = kp.build_model(args.head, data.name, depth=args.depth, total_steps=steps)
    model.fit(images, labels, _BATCH_SIZE, verbose=0)
    print(f"{len(labels)} overlaps: both named in {kp.evaluate_overlap(model, data):.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=("frames", "overlaps"))
    parser.add_argument("--data", default="mnist", help="MNIST, by name or as a folder")
    parser.add_argument("--images", type=int, default=60_000, help="how many training digits")
    parser.add_argument("--out", default="framed.npz")
    parser.add_argument("--head", default="ps")
    parser.add_argument("--depth", type=int)
    parser.add_argument("--passes", type=int, default=1, help="over the digits, for `overlaps`")
    arguments = parser.parse_args()
    command = write_frames if arguments.command == "frames" else train_on_overlaps
    command(kp.load_dataset(arguments.data), arguments)
