"""What each number of a class capsule means, as the decoder draws it."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_pscaps.backends import Tensor
from keras_pscaps.errors import InputError
from keras_pscaps.inference import Runner, model_images
from keras_pscaps.layers import Reconstruction
from keras_pscaps.models.parts import check_model, find_layers
from keras_pscaps.models.tracing import trace

OFFSETS = (-0.25, -0.2, -0.15, -0.1, -0.05, 0.0, 0.05, 0.1, 0.15, 0.2, 0.25)


def vary_dimensions(
    model: keras.Model, image: Any, offsets: Sequence[float] = OFFSETS
) -> np.ndarray:
    """Decodes one image's top capsule with each dimension moved by each offset.

    Returns (dimensions, offsets, H, W, C), in 0 to 255.
    """
    check_model(model)
    decoders = find_layers(model, Reconstruction)
    if not decoders:
        raise InputError("This model has no decoder. Train one with `decoder=True` (--decoder).")

    def encode(images: Tensor) -> Tensor:
        return next(s.outputs for s in trace(model, images)[1] if s.layer is decoders[0])

    capsules = Runner(model, encode)(model_images(model, np.atleast_3d(image)[None]))[0]
    size = capsules.shape[1]
    moves = np.eye(size)[:, None, :] * np.asarray(offsets)[None, :, None]
    varied = (capsules + moves.reshape(-1, 1, size)).astype("float32")
    top = np.full(len(varied), np.linalg.norm(capsules, axis=-1).argmax())
    drawn = ops.convert_to_numpy(decoders[0].decode(ops.convert_to_tensor(varied), top))
    return 255 * drawn.reshape(size, len(offsets), *drawn.shape[1:])
