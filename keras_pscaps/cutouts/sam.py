"""The masks that SAM 2.1 Tiny (Ravi and others, 2024) offers for a box and for a point.

It was trained on 1,024 pixels a side. One object with a margin needs far fewer, and so takes a
twentieth of the time.
"""

from pathlib import Path

import numpy as np
from keras import ops

from keras_pscaps.backends import Tensor
from keras_pscaps.cutouts.places import resized
from keras_pscaps.cutouts.transformer import (
    Weights,
    attention,
    gelu,
    on_arrays,
    standardised,
    stretched,
)

SOURCE = "facebook/sam2.1-hiera-tiny", "de431c4043854a71d8101e17995dfe596bf101a5"
# Every stage's windows tile an image of this side exactly.
SIDE = 224
_CELLS = SIDE // 16
# For each block, its heads and its window, which is 0 for the whole image.
_BLOCKS = [(1, 8), (2, 8), (2, 4), (4, 4), *[(4, 14), (4, 0)] * 3, (8, 14), (8, 7)]
_HALVING_BLOCKS = (1, 3, 10)
_TRUNK, _DECODER = "vision_encoder.backbone", "mask_decoder"
_WAVES = "shared_image_embedding.positional_embedding"
_DECODER_HEADS, _DECODER_EPSILON = 8, 1e-5
_MASKS = 4


class Sam:
    """An `Outliner`."""

    def __init__(self, file: Path, compiled: bool) -> None:
        self._weights = weights = Weights(file, _WAVES)
        slow, fast = (
            weights.arrays[f"{_TRUNK}.{name}"][0].transpose(1, 2, 0)
            for name in ("pos_embed", "pos_embed_window")
        )
        self._places = stretched(slow, SIDE // 4, SIDE // 4)
        self._places += np.tile(fast, (SIDE // 32, SIDE // 32, 1))
        self._encode = on_arrays(self._levels, compiled)
        self._decode = on_arrays(self._masks, compiled)

    def __call__(
        self, pixels: np.ndarray, box: np.ndarray, point: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        levels = self._encode(standardised(resized(pixels, (SIDE, SIDE)))[None], self._places)
        kinds = self._weights.arrays["prompt_encoder.point_embed.weight"]
        end = self._weights.arrays["prompt_encoder.not_a_point_embed.weight"]
        cells = (np.mgrid[:_CELLS, :_CELLS][::-1].reshape(2, -1).T + 0.5) / _CELLS
        answers = [
            self._decode(*levels, np.concatenate([prompt, end]), self._waves(cells))
            for prompt in (
                self._waves(box.reshape(2, 2) / pixels.shape[1::-1]) + kinds[2:],
                self._waves(point[None] / pixels.shape[1::-1]) + kinds[1],
            )
        ]
        logits, qualities = map(np.concatenate, zip(*answers, strict=True))
        return logits, qualities

    def _waves(self, points: np.ndarray) -> np.ndarray:
        phases = 2 * np.pi * (2 * points - 1) @ self._weights.arrays[_WAVES]
        return np.concatenate([np.sin(phases), np.cos(phases)], axis=-1)

    def _levels(self, image: Tensor, places: Tensor) -> list[Tensor]:
        """The features at strides of 4, 8 and 16."""
        weights, stages = self._weights, []
        kernel = ops.transpose(weights[f"{_TRUNK}.patch_embed.projection.weight"], (2, 3, 1, 0))
        x = ops.conv(ops.pad(image, ((0, 0), (3, 3), (3, 3), (0, 0))), kernel, 4)
        x = x + weights[f"{_TRUNK}.patch_embed.projection.bias"] + places
        for block, (heads, window) in enumerate(_BLOCKS):
            halves = block in _HALVING_BLOCKS
            stages += [x] * halves
            x = self._block(x, f"{_TRUNK}.blocks.{block}", heads, window or x.shape[1], halves)
        fine, middle, coarse, coarsest = (
            weights.dense(stage, f"vision_encoder.neck.convs.{3 - number}")
            for number, stage in enumerate([*stages, x])
        )
        return [
            weights.dense(fine, f"{_DECODER}.conv_s0"),
            weights.dense(middle, f"{_DECODER}.conv_s1"),
            coarse + ops.repeat(ops.repeat(coarsest, 2, 1), 2, 2) + weights["no_memory_embedding"],
        ]

    def _block(self, x: Tensor, name: str, heads: int, window: int, halves: bool) -> Tensor:
        weights, count = self._weights, x.shape[1] // window
        y = weights.norm(x, f"{name}.layer_norm1")
        query, key, value = ops.split(weights.dense(y, f"{name}.attn.qkv"), 3, axis=-1)
        if halves:
            x, query = ops.max_pool(weights.dense(y, f"{name}.proj"), 2), ops.max_pool(query, 2)

        def by_window(grid: Tensor) -> Tensor:
            grid = ops.reshape(grid, (count, grid.shape[1] // count, count, -1))
            return ops.reshape(ops.swapaxes(grid, 1, 2), (count**2, -1, x.shape[-1]))

        y = attention(by_window(query), by_window(key), by_window(value), heads)
        y = ops.swapaxes(ops.reshape(y, (count, count, x.shape[1] // count, -1)), 1, 2)
        x = x + weights.dense(ops.reshape(y, x.shape), f"{name}.attn.proj")
        y = gelu(weights.dense(weights.norm(x, f"{name}.layer_norm2"), f"{name}.mlp.proj_in"))
        return x + weights.dense(y, f"{name}.mlp.proj_out")

    def _masks(
        self, fine: Tensor, middle: Tensor, coarse: Tensor, prompt: Tensor, places: Tensor
    ) -> tuple[Tensor, Tensor]:
        weights = self._weights
        names = ("obj_score_token", "iou_token", "mask_tokens")
        asked = ops.concatenate([*(weights[f"{_DECODER}.{n}.weight"] for n in names), prompt])[None]
        image = ops.reshape(coarse, (1, _CELLS**2, -1))
        image = image + weights["prompt_encoder.no_mask_embed.weight"]
        tokens, image = self._exchange(asked, image, places)
        x = self._doubled(ops.reshape(image, coarse.shape), "upscale_conv1") + middle
        x = gelu(weights.norm(x, f"{_DECODER}.upscale_layer_norm"))
        x = gelu(self._doubled(x, "upscale_conv2") + fine)
        readers = [
            self._perceptron(tokens[:, 2 + mask], f"output_hypernetworks_mlps.{mask}")
            for mask in range(_MASKS)
        ]
        logits = ops.einsum("mc,hwc->mhw", ops.concatenate(readers), x[0])
        return logits, ops.sigmoid(self._perceptron(tokens[0, 1:2], "iou_prediction_head"))[0]

    def _exchange(self, asked: Tensor, image: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        """The prompt's tokens and the image attend to each other."""
        weights, tokens = self._weights, asked

        def attended(name: str, *inputs: Tensor) -> Tensor:
            name = f"{_DECODER}.transformer.{name}"
            query, key, value = map(weights.dense, inputs, [f"{name}.{p}_proj" for p in "qkv"])
            return weights.dense(attention(query, key, value, _DECODER_HEADS), f"{name}.o_proj")

        def norm(x: Tensor, name: str) -> Tensor:
            return weights.norm(x, f"{_DECODER}.transformer.{name}", _DECODER_EPSILON)

        for number in range(2):
            layer = f"layers.{number}"
            placed = tokens + asked if number else tokens
            mixed = attended(f"{layer}.self_attn", placed, placed, tokens)
            tokens = norm(tokens + mixed if number else mixed, f"{layer}.layer_norm1")
            seen = attended(
                f"{layer}.cross_attn_token_to_image", tokens + asked, image + places, image
            )
            tokens = norm(tokens + seen, f"{layer}.layer_norm2")
            mlp = f"{_DECODER}.transformer.{layer}.mlp"
            hidden = ops.relu(weights.dense(tokens, f"{mlp}.proj_in"))
            tokens = norm(tokens + weights.dense(hidden, f"{mlp}.proj_out"), f"{layer}.layer_norm3")
            told = attended(
                f"{layer}.cross_attn_image_to_token", image + places, tokens + asked, tokens
            )
            image = norm(image + told, f"{layer}.layer_norm4")
        seen = attended("final_attn_token_to_image", tokens + asked, image + places, image)
        return norm(tokens + seen, "layer_norm_final_attn"), image

    def _doubled(self, x: Tensor, name: str) -> Tensor:
        """A transposed 2×2 convolution."""
        x = ops.einsum("bhwc,cfyx->bhywxf", x, self._weights[f"{_DECODER}.{name}.weight"])
        side = 2 * x.shape[1]
        return ops.reshape(x, (1, side, side, -1)) + self._weights[f"{_DECODER}.{name}.bias"]

    def _perceptron(self, x: Tensor, name: str) -> Tensor:
        for layer in ("proj_in", "layers.0"):
            x = ops.relu(self._weights.dense(x, f"{_DECODER}.{name}.{layer}"))
        return self._weights.dense(x, f"{_DECODER}.{name}.proj_out")
