"""Running a model, or any function of it, over NumPy images in bounded memory."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_pscaps.backends import BACKEND, Tensor, compile_inference, with_constant_weights
from keras_pscaps.data.split import Images, chunk_rows
from keras_pscaps.errors import InputError
from keras_pscaps.models.info import has_fixed_size, require_any_size
from keras_pscaps.models.parts import check_model, count_classes, image_shape
from keras_pscaps.pixels import as_image_batch


class Runner:
    """Calls a function of images chunk by chunk. Keep one to avoid compiling it again.

    The function defaults to the model's scores. Unlike `model.predict_on_batch`, this gives one
    row an image under a distribution strategy too. Only a `live` one follows later changes to the
    weights.
    """

    def __init__(
        self,
        model: keras.Model,
        function: Callable[[Tensor], Any] | None = None,
        live: bool = False,
    ) -> None:
        check_model(model)
        self.model, self.live = model, live
        function = function or (lambda images: model(images, training=False))
        if BACKEND == "tensorflow" and not live:
            function = with_constant_weights(function, model)
        self._function = compile_inference(function, model)

    def __call__(self, images: Images) -> Any:
        if not images.shape[0]:
            raise InputError("There are no images to run the model on.")
        expected = image_shape(self.model)
        if images.shape[3] != expected[2]:
            raise InputError(
                f"The model takes images with {expected[2]} channel(s), and these have "
                f"{images.shape[3]}. Load them with `channels={expected[2]}`."
            )
        if has_fixed_size(self.model) and images.shape[1:] != expected:
            require_any_size(self.model, f"An image of {images.shape[1]}×{images.shape[2]}")
        classes = count_classes(self.model)
        results = [self._run(images[rows]) for rows in chunk_rows(images.shape, classes)]
        return keras.tree.map_structure(lambda *parts: np.concatenate(parts), *results)

    def _run(self, batch: np.ndarray) -> Any:
        count = len(batch)
        if self.live and count == 1:
            batch = batch.repeat(2, axis=0)  # faster than one: see `with_constant_weights`
        result = self._function(ops.convert_to_tensor(batch.astype("float32")))
        return keras.tree.map_structure(
            lambda part: ops.convert_to_numpy(ops.cast(part, "float32"))[:count], result
        )


def model_images(model: keras.Model, images: Any) -> np.ndarray:
    """Checks a user's images against the model, and returns them as an array (B, H, W, C)."""
    return as_image_batch(images, image_shape(model)[2])
