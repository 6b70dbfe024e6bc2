"""The SavedModel's endpoints, in TensorFlow ops alone. Importing this needs TensorFlow."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from keras_pscaps.backends import Tensor, with_constant_weights
from keras_pscaps.detection.search import Search
from keras_pscaps.explain.explainer import Explainer, enlarge, enlarge_to_unit_range
from keras_pscaps.models.info import ModelInfo, has_fixed_size, info_or_defaults
from keras_pscaps.models.windows import is_detector
from keras_pscaps.serving.decoding import decode
from keras_pscaps.serving.detecting import GraphDetector

ENDPOINTS = ("serve", "explain", "classify_bytes", "detect", "detect_bytes")


def frozen_function(model: keras.Model, function: Callable[[Tensor], Any], spec: Any) -> Any:
    frozen = with_constant_weights(function, model)
    return tf.function(frozen, input_signature=[spec], autograph=False)


def encoded_class_names(model: keras.Model) -> list[bytes]:
    return [name.encode("utf-8", "replace") for name in info_or_defaults(model)["class_names"]]


def build_endpoints(model: keras.Model, search: Search | None = None) -> dict[str, Any]:
    info, explainer = info_or_defaults(model), Explainer(model)
    names, white = encoded_class_names(model), info.get("white_level")
    to_image = partial(decode, channels=model.inputs[0].shape[-1], white=white)
    to_image = tf.function(to_image, [tf.TensorSpec([], tf.string)], autograph=False)

    def serve(images: Tensor) -> dict[str, Tensor]:
        return {"scores": model(images, training=False)}

    def explain(images: Tensor) -> dict[str, Tensor]:
        found = explainer(images)
        return {
            "scores": found["scores"],
            "probam": enlarge_to_unit_range(found["heatmap"], images),
            "class_maps": enlarge(found["class_maps"], images),
        }

    # A weight counts as a constant only if it is made inside the loop that uses it.
    @partial(with_constant_weights, model=model)
    def classify(content: Tensor) -> Tensor:
        image = to_image(content)
        if "input_shape" in info or has_fixed_size(model):
            image = _resize(image, info, model)
        return model(image[None], training=False)[0]

    def classify_bytes(encoded: Tensor) -> dict[str, Tensor]:
        # One at a time, since each image keeps its own aspect ratio.
        scores = tf.map_fn(classify, encoded, fn_output_signature=tf.TensorSpec([len(names)]))
        return {"scores": scores, "class_names": tf.constant(names)}

    images = tf.TensorSpec((None, *model.inputs[0].shape[1:]), tf.float32, name="images")
    endpoints = {f.__name__: frozen_function(model, f, images) for f in (serve, explain)}
    files = tf.TensorSpec([None], tf.string, name="encoded")
    if images.shape[-1] in (1, 3):
        endpoints["classify_bytes"] = tf.function(classify_bytes, [files], autograph=False)
    if is_detector(model):
        detector = GraphDetector(model, search or Search.of(info))
        endpoints |= _detection_endpoints(detector, names, to_image, images, files)
    return endpoints


def _detection_endpoints(
    detector: GraphDetector,
    names: list[bytes],
    to_image: Callable[..., Tensor],
    pixels: Any,
    files: Any,
) -> dict[str, Any]:
    def detect(images: Tensor) -> dict[str, Tensor]:
        return detector.any_size(images, detector.levels)

    def detect_bytes(encoded: Tensor) -> dict[str, Tensor]:
        found = detector.any_size(encoded, to_image)
        return found | {"class_names": tf.constant(names)}

    functions: list[tuple[Any, Any]] = [(detect, pixels), (detect_bytes, files)]
    return {f.__name__: tf.function(f, [spec], autograph=False) for f, spec in functions}


def _resize(image: Tensor, info: ModelInfo, model: keras.Model) -> Tensor:
    """Follows `predict_files`."""
    size = tf.cast(tf.shape(image)[:2], tf.float64)
    target = info.get("input_shape", model.inputs[0].shape[1:])[:2]
    if plan := info.get("plan"):
        usual_side = plan.get("photo_side", math.inf)
        factor = plan["scale"] * tf.minimum(usual_side / tf.sqrt(tf.reduce_prod(size)), 1)
    elif has_fixed_size(model):
        factor = tf.reduce_max(tf.constant(target, tf.float64) / size)
    else:
        factor = min(target) / tf.reduce_min(size)
    image = tf.image.resize(
        image, tf.cast(tf.maximum(tf.round(size * factor), 1), tf.int32), antialias=True
    )
    return tf.image.resize_with_crop_or_pad(image, *target) if has_fixed_size(model) else image
