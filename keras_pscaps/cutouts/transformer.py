"""What the two frozen networks that find cut-outs are both made of."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import keras
import numpy as np
from keras import ops
from safetensors import SafetensorError
from safetensors.numpy import load_file

from keras_pscaps.backends import Tensor, compile_inference
from keras_pscaps.errors import InputError
from keras_pscaps.models.backbones.imagenet import MEAN, STD


class Weights:
    """A PyTorch network's weights by name. `needed` is one that tells it from other networks."""

    def __init__(self, file: Path, needed: str) -> None:
        try:
            self.arrays = load_file(file)
            self.arrays[needed]
        except (SafetensorError, KeyError, ValueError) as error:
            raise InputError(
                f"{file} does not hold the weights that finding the objects needs "
                f"({str(error)[:120]}). Delete it if it is a damaged download, and try again."
            ) from error
        # PyTorch keeps a kernel's outputs first, and turning it at each use would double the time.
        self._kernels = {
            name: ops.convert_to_tensor(cv2.transpose(x.reshape(len(x), -1)))
            for name, x in self.arrays.items()
            if name.endswith(".weight") and x.ndim > 1 and not name.startswith("memory")
        }

    def __getitem__(self, name: str) -> Tensor:
        return ops.convert_to_tensor(self.arrays[name])

    def dense(self, x: Tensor, name: str) -> Tensor:
        kernel = self._kernels[f"{name}.weight"]
        # TensorFlow multiplies a stack of matrices far more slowly than one long matrix.
        rows = ops.matmul(ops.reshape(x, (-1, x.shape[-1])), kernel)
        shape = [-1 if side is None else side for side in x.shape[:-1]]
        return ops.reshape(rows + self[f"{name}.bias"], (*shape, kernel.shape[1]))

    def norm(self, x: Tensor, name: str, epsilon: float = 1e-6) -> Tensor:
        x = x - ops.mean(x, axis=-1, keepdims=True)
        x = x * ops.rsqrt(ops.mean(x * x, axis=-1, keepdims=True) + epsilon)
        return x * self[f"{name}.weight"] + self[f"{name}.bias"]


def on_arrays(function: Callable[..., Any], compiled: bool) -> Callable[..., Any]:
    """A function of tensors as a function of arrays."""
    run = compile_inference(function, keras.Sequential()) if compiled else function

    def call(*arrays: np.ndarray) -> Any:
        tensors = (ops.convert_to_tensor(x.astype("float32")) for x in arrays)
        return keras.tree.map_structure(ops.convert_to_numpy, run(*tensors))

    return call


def standardised(pixels: np.ndarray) -> np.ndarray:
    return (pixels / 255 - MEAN) / STD


def gelu(x: Tensor) -> Tensor:
    return ops.gelu(x, approximate=False)


def attention(query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    """Each is (B, tokens, width)."""
    batch, width = query.shape[0], query.shape[-1]
    query, key, value = (
        ops.swapaxes(ops.reshape(x, (batch, -1, heads, width // heads)), 1, 2)
        for x in (query, key, value)
    )
    shares = ops.softmax(ops.matmul(query * (heads / width) ** 0.5, ops.swapaxes(key, 2, 3)))
    return ops.reshape(ops.swapaxes(ops.matmul(shares, value), 1, 2), (batch, -1, width))


def stretched(grid: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """A square (n, n, width) at another size. OpenCV's cubic filter is the same as PyTorch's."""
    side = len(grid)
    down, across = (
        cv2.resize(np.eye(side, dtype="float32"), (side, count), interpolation=cv2.INTER_CUBIC)
        for count in (rows, columns)
    )
    return across @ (down @ grid.reshape(side, -1)).reshape(rows, side, -1)
