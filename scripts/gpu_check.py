"""Checks the package on this machine's accelerator. It needs no download and no TensorFlow.

    KERAS_BACKEND=jax python scripts/gpu_check.py

It checks parity under XLA, and reads a page with a pretrained detector. Then it trains a classifier
and a detector on the embedded sample, each in float32 and in mixed precision. The exit status is 1
if a check fails.
"""

import argparse
import sys
import time
from pathlib import Path

import keras
import numpy as np

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

import keras_pscaps as kp  # noqa: E402 - from this checkout, installed or not
from keras_pscaps.backends import BACKEND, import_tensorflow  # noqa: E402
from keras_pscaps.models.compiling import has_gpu  # noqa: E402
from keras_pscaps.models.pretrained import assign_by_name  # noqa: E402

BATCH_SIZE = 50
PARITY_TOLERANCE = 1e-4
LOWEST_ACCURACY = 0.95
LOWEST_DETECTOR_ACCURACY = 0.9
# PyTorch has no XLA; there `jit_compile` would mean torch.compile.
XLA = BACKEND != "torch"


def allow_tf32(allowed: bool) -> None:
    """Recent GPUs multiply float32 with 10 bits of mantissa by default, too few for parity."""
    if BACKEND == "tensorflow":
        import_tensorflow("TF32").config.experimental.enable_tensor_float_32_execution(allowed)
    elif BACKEND == "jax":
        import jax

        jax.config.update("jax_default_matmul_precision", None if allowed else "highest")
    else:
        import torch

        torch.backends.cudnn.allow_tf32 = allowed


def check_parity(head: str) -> bool:
    reference = np.load(ROOT / "tests" / "reference" / "network.npz")
    model = kp.build_model(head, "fashion_mnist", recipe="paper", jit_compile=XLA)
    assign_by_name(model, {key.removeprefix("weights/"): reference[key] for key in reference})
    error = max(
        np.abs(model.predict_on_batch(reference[kind]) - reference[f"{head}/{kind}/scores"]).max()
        for kind in ("singles", "pairs")
    )
    print(f"parity {head}: largest error {error:.1e}", flush=True)
    return bool(error <= PARITY_TOLERANCE)


def check_search() -> bool:
    """Takes a row of dark digits on white through `detect`, from the pixels to the finds."""
    images, labels = kp.load_dataset("mnist_sample").arrays("test")
    rows = [np.flatnonzero(labels == digit)[0] for digit in range(5)]
    page = 255 - np.hstack(list(np.pad(images[rows], ((0, 0), (10, 10), (10, 10), (0, 0)))))
    (found,) = kp.detect("digits", page, scale=1, sizes=(1, 1))
    read = "".join(found.names[row] for row in np.argsort(found.points[:, 0]))
    print(f"search: read 01234 as {read}", flush=True)
    return read == "01234"


def check_training(precision: str, epochs: int) -> bool:
    data = kp.load_dataset("mnist_sample")
    images, labels = data.arrays("train")
    keras.utils.set_random_seed(0)
    steps = epochs * len(images) // BATCH_SIZE
    model = kp.build_model("ps", "mnist", total_steps=steps, precision=precision)
    model.fit(images, labels, BATCH_SIZE, verbose=0)  # compiles, so it is not timed
    start = time.perf_counter()
    model.fit(images, labels, BATCH_SIZE, epochs=epochs - 1, verbose=0)
    rate = (epochs - 1) * len(images) / (time.perf_counter() - start)
    scores = kp.evaluate(model, data)
    print(f"{precision}: {rate:.0f} images/s, SA {scores['sa']:.2%}, TA {scores['ta']:.2%}")
    return scores["sa"] >= LOWEST_ACCURACY


def check_detector(precision: str, steps: int) -> bool:
    """Trains on sheets of four digits, and asks whether each digit's own window names it."""
    data, rng = kp.load_dataset("mnist_sample"), np.random.default_rng(0)
    corners = np.array([[0, 0, 28, 28]]) + 28 * np.tile([[0, 0], [1, 0], [0, 1], [1, 1]], 2)

    def sheets(split: str, count: int) -> tuple[np.ndarray, np.ndarray]:
        images, labels = data.arrays(split)
        rows = rng.integers(len(labels), size=(count, 4))
        tiled = images[rows].reshape(count, 2, 2, 28, 28).transpose(0, 1, 3, 2, 4)
        objects = np.dstack([np.broadcast_to(corners, (count, 4, 4)), labels[rows]])
        return tiled.reshape(count, 56, 56, 1), objects.astype("float32")

    keras.utils.set_random_seed(0)
    model = kp.build_model("ps_window", "mnist", depth=1, precision=precision)
    trainer = kp.detection_trainer(model, steps)
    trainer.fit(*sheets("train", 16 * steps), batch_size=16, verbose=0)
    images, objects = sheets("test", 100)
    middles = trainer.predict(images, verbose=0)[:, 3::7, 3::7, : data.num_classes]
    right = np.mean(middles.reshape(-1, 4, data.num_classes).argmax(axis=-1) == objects[..., 4])
    print(f"detector, {precision}: {right:.2%} of the digits named in their own window")
    return bool(right >= LOWEST_DETECTOR_ACCURACY)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=3, choices=range(2, 101), metavar="N")
    parser.add_argument(
        "--mixed", default="mixed_bfloat16", choices=("mixed_bfloat16", "mixed_float16")
    )
    args = parser.parse_args()
    print(f"Keras {keras.__version__} on {BACKEND}, {'GPU' if has_gpu() else 'no GPU'}")
    allow_tf32(False)
    passed = [check_parity(head) for head in ("ps", "fc", "cnn")]
    allow_tf32(True)
    passed.append(check_search())
    passed += [check_training(precision, args.epochs) for precision in ("float32", args.mixed)]
    passed += [check_detector(kind, 100 * args.epochs) for kind in ("float32", args.mixed)]
    print("All checks passed." if all(passed) else "A check FAILED.")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
