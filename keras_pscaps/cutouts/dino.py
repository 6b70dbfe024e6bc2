"""What each place in a photo looks like to DINOv2-small (Oquab and others, 2023), frozen."""

from pathlib import Path

import numpy as np
from keras import ops

from keras_pscaps.backends import Tensor
from keras_pscaps.cutouts.places import CELL
from keras_pscaps.cutouts.transformer import (
    Weights,
    attention,
    gelu,
    on_arrays,
    standardised,
    stretched,
)

SOURCE = "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"
_PLACES = "embeddings.position_embeddings"
_WIDTH, _HEADS, _BLOCKS = 384, 6, 12
_TRAINED_CELLS = 37


class Dino:
    """A `Describer` that gives 384 features for each cell."""

    def __init__(self, file: Path, compiled: bool) -> None:
        self._weights = Weights(file, _PLACES)
        self._run = on_arrays(self._tokens, compiled)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        rows, columns = (side // CELL for side in pixels.shape[:2])
        cells = standardised(pixels).reshape(rows, CELL, columns, CELL, 3).transpose(0, 2, 4, 1, 3)
        first, grid = np.split(self._weights.arrays[_PLACES][0], [1])
        grid = stretched(grid.reshape(_TRAINED_CELLS, -1, _WIDTH), rows, columns)
        places = np.concatenate([first, grid.reshape(-1, _WIDTH)])
        tokens = self._run(cells.reshape(1, rows * columns, -1), places)
        return tokens[0, 1:].reshape(rows, columns, _WIDTH)

    def _tokens(self, cells: Tensor, places: Tensor) -> Tensor:
        x = self._weights.dense(cells, "embeddings.patch_embeddings.projection")
        x = ops.concatenate([self._weights["embeddings.cls_token"], x], axis=1) + places
        for block in range(_BLOCKS):
            x = self._block(x, f"encoder.layer.{block}")
        return self._weights.norm(x, "layernorm")

    def _block(self, x: Tensor, name: str) -> Tensor:
        weights = self._weights
        y = weights.norm(x, f"{name}.norm1")
        query, key, value = (
            weights.dense(y, f"{name}.attention.attention.{part}")
            for part in ("query", "key", "value")
        )
        y = weights.dense(attention(query, key, value, _HEADS), f"{name}.attention.output.dense")
        x = x + y * weights[f"{name}.layer_scale1.lambda1"]
        y = gelu(weights.dense(weights.norm(x, f"{name}.norm2"), f"{name}.mlp.fc1"))
        return x + weights.dense(y, f"{name}.mlp.fc2") * weights[f"{name}.layer_scale2.lambda1"]
