"""Which of a detector's classes it takes some new cut-outs for."""

import keras
import numpy as np
from PIL import Image

from keras_pscaps.data.decode import to_pixels
from keras_pscaps.data.split import evenly_spread
from keras_pscaps.models.info import model_info
from keras_pscaps.models.windows import upright_maps
from keras_pscaps.scenes.anywhere import Piece
from keras_pscaps.windows import BEYOND, BOX_NUMBERS

_MOST_PIECES = 32


def look_alikes(model: keras.Model, pieces: list[Piece], names: list[str]) -> list[float]:
    """For each of `names`, from 0 to 1. A piece's own class does not count."""
    info, pieces = model_info(model), evenly_spread(pieces, _MOST_PIECES)
    if not pieces:
        return [0.0] * len(names)
    side, channels = info["plan"]["tile"], info["input_shape"][2]
    images = np.array([to_pixels(_alone(piece, side), channels) for piece in pieces], "float32")
    # Run eagerly, since tracing would take longer than this one call.
    maps = keras.ops.convert_to_numpy(upright_maps(model)(images))
    scores = maps[:, maps.shape[1] // 2, maps.shape[2] // 2, :-BOX_NUMBERS]
    labels = np.array([piece.label for piece in pieces])
    scores *= np.array(info["class_names"]) != np.array(names)[labels, None]
    # With the root, several classes that share the score each count for much.
    likeness = dict(zip(info["class_names"], np.sqrt(scores.mean(axis=0)).tolist(), strict=True))
    return [round(likeness.get(name, 0), 2) for name in names]


def _alone(piece: Piece, side: int) -> Image.Image:
    size = np.ceil(piece.zoom * np.array(piece.pixels.shape[1::-1])).astype(int)
    cut_out = Image.fromarray(piece.pixels).resize(tuple(size.tolist()))
    scene = Image.new("RGB", (side, side), (BEYOND,) * 3)
    scene.paste(cut_out, tuple(((side - size) // 2).tolist()), cut_out)
    return scene
