"""What each place in a photo looks like, to a frozen ResNet."""

import math
from typing import NamedTuple

import keras
import numpy as np
from PIL import Image
from scipy import ndimage

from keras_pscaps.backends import BACKEND, compile_inference, with_constant_weights
from keras_pscaps.data.decode import open_image, to_pixels
from keras_pscaps.models.backbones.resnet import has_stages, stage_outputs
from keras_pscaps.models.build import build_model

# Photos are looked at with this many pixels a side, as the root of their area.
WORKING_SIDE = 576
_FINE_STRIDE, _COARSE_STRIDE = 4, 16
_MOST_FINE = 64


class Look(NamedTuple):
    """A photo's RGB `pixels` and first-stage features on a `fine` grid, and its third stage's."""

    pixels: np.ndarray
    fine: np.ndarray
    coarse: np.ndarray


def to_fine(coarse: np.ndarray) -> np.ndarray:
    """A map on the coarse grid, interpolated on the fine one."""
    step = _COARSE_STRIDE // _FINE_STRIDE
    shape = np.multiply(coarse.shape, step)
    return ndimage.affine_transform(
        coarse, np.eye(2) / step, output_shape=tuple(shape), order=1, mode="nearest"
    )


def to_coarse(fine: np.ndarray) -> np.ndarray:
    step = _COARSE_STRIDE // _FINE_STRIDE
    return fine[::step, ::step]


class Looker:
    """Uses the model's own ResNet. For another backbone it makes one with random weights, which
    still tells colours and textures apart, and needs no download.
    """

    def __init__(self, model: keras.Model) -> None:
        if not has_stages(model):
            model = build_model(
                "conv_window",
                num_classes=1,
                backbone="resnet18",
                backbone_weights="random",
                precision="float32",
            )
        stages = keras.Model(model.inputs[0], stage_outputs(model)[::2])
        self._channels = model.inputs[0].shape[-1]

        def run(images: np.ndarray) -> list[np.ndarray]:
            return stages(images, training=False)

        frozen = with_constant_weights(run, stages) if BACKEND == "tensorflow" else run
        self._run = compile_inference(frozen, stages)

    def __call__(self, file: str) -> Look:
        image = open_image(file).convert("RGB")
        factor = WORKING_SIDE / math.sqrt(math.prod(image.size)) / _COARSE_STRIDE
        width, height = (_COARSE_STRIDE * max(2, round(side * factor)) for side in image.size)
        image = image.resize((width, height), Image.Resampling.BILINEAR)
        maps = self._run(
            keras.ops.convert_to_tensor(to_pixels(image, self._channels)[None].astype("float32"))
        )
        fine, coarse = (keras.ops.convert_to_numpy(x)[0].astype(np.float16) for x in maps)
        pixels = np.asarray(image.reduce(_FINE_STRIDE))
        return Look(
            pixels, np.dstack([fine[..., :_MOST_FINE], pixels.astype(np.float16) / 64]), coarse
        )
