import argparse
import gc
import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
from PIL import Image

import keras_pscaps as kp
from keras_pscaps.backends import pullback
from keras_pscaps.cli.main import build_parser
from keras_pscaps.models.compiling import build_metrics
from keras_pscaps.models.pretrained import weights_by_name

ROOT = Path(__file__).parents[1]
ROUTING = np.load(ROOT / "tests/reference/routing.npz")
NETWORK = np.load(ROOT / "tests/reference/network.npz")
COMMAND = [sys.executable, "-m", "keras_pscaps"]

# Tracing makes millions of objects, and by default the collector walks them again and again.
gc.set_threshold(100_000)

to_numpy = keras.ops.convert_to_numpy


def assert_close(actual, expected, tolerance=1e-5):
    np.testing.assert_allclose(to_numpy(actual), to_numpy(expected), atol=tolerance, rtol=0)


def keep_tensors_from_numpy():
    """As on a GPU, where NumPy cannot read a PyTorch tensor until Keras has fetched it."""
    if keras.backend.backend() == "torch":
        import torch

        def as_array(tensor, *args, **kwargs):
            assert sys._getframe(1).f_globals["__name__"].startswith("keras."), "NumPy got a tensor"
            return tensor.numpy()

        torch.Tensor.__array__ = as_array


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(256, size=shape, dtype=np.uint8)


def scores_of(model, images):
    return to_numpy(model(np.asarray(images, "float32")))


def at_once(function):
    """JAX would otherwise compile each op by itself, which takes several times as long."""
    if keras.backend.backend() != "jax":
        return function
    import jax

    return jax.jit(function)


def gradient(function, inputs):
    """Of the sum of the function's outputs."""

    def backward(x):
        outputs, pull = pullback(function, x)
        return pull(keras.ops.ones_like(outputs))

    return at_once(backward)(inputs)


def ready_to_fit(model):
    """With its variables made beforehand, a training step is traced once and not three times."""
    model.optimizer.build(model.trainable_variables)
    build_metrics(model)
    return model


def reference_model(head, **options):
    """The paper's network with the authors' weights. Layers that they lack keep their own."""
    model = kp.build_model(head, "fashion_mnist", **{"recipe": "paper", **options})
    for name, weight in weights_by_name(model).items():
        if head in ("ps", "fc", "cnn") or f"weights/{name}" in NETWORK:
            weight.assign(NETWORK[f"weights/{name}"])
    return model


def shapes_data(count, side=12, classes=3):
    """Bars that lie, stand or slant, on faint noise: quick to learn."""
    images, labels = noise(count, side, side, 1) // 8, np.arange(count) % classes
    for image, label in zip(images, labels, strict=True):
        image[[np.s_[5:7], np.s_[:, 5:7], np.eye(side, dtype=bool)][label]] = 255
    return images, labels


def flat_images(count, classes):
    """Sorted by class; every pixel of an image is its class plus one."""
    labels = np.arange(count) * classes // count
    return np.tile((labels + 1).astype(np.uint8).reshape(-1, 1, 1, 1), (1, 4, 6, 1)), labels


def save_shapes(path, count=96):
    images, labels = shapes_data(count)
    np.savez(path, images=images, labels=labels)
    return path


def save_image(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels).save(path, **options)
    return path


def make_class_folders(root, names=("cat", "dog", "owl"), per_class=10):
    images, labels = shapes_data(per_class * len(names), classes=len(names))
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        save_image(root / names[label] / f"{index}.png", image)
    return root


def run_python(code, *arguments, **environment):
    result = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": str(ROOT / "tests"), **environment},
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("float32")


def command_parsers():
    (commands,) = (a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    return commands.choices
