"""What a model says about itself."""

from collections.abc import Sequence
from typing import Any, TypedDict, cast

import keras

from keras_pscaps.errors import InputError, check_threshold
from keras_pscaps.layers import Capsule, PixelNormalization
from keras_pscaps.models.parts import check_is_model, count_classes, find_layers, image_shape

DEFAULT_THRESHOLD = 0.5
_DEFAULTS_FOR_OLDER_FILES = {
    "backbone": "paper",
    "depth": None,
    "pretrained_layers": (),
    "muon_layers": (),
    "turns": 0,
}
# It gives the loss that those had.
_SMALL_CLASS_IN_OLDER_FILES = 0.4


class ModelInfo(TypedDict, total=False):
    """What is saved with a model.

    Attributes:
        input_shape: The training size.
        resize: The rule by which training images were brought to that size.
        recipe: Every constant of its `Recipe`.
        threshold: The score from which a class counts as present.
        turns: How many turned copies of an image it looks at, or 0 unless it knows any angle.
        window: A window head's window, in cells.
        grid: The fields of its `WindowGrid`.
        white_level: The value of white in its training files, if they had more than 8 bits.
        flip: Whether `train` mirrored a classifier's images.
        plan: The fields of the `Plan` by which a detector was trained.
        scenes: The fields of its `SceneRecipe`, if it learnt from cut-outs.
        lesson: How often it has been taught since its first run.
        look_alikes: For each class, how far the things of its last teaching resembled it.
    """

    head: str
    dataset: str | None
    class_names: list[str]
    num_classes: int
    input_shape: tuple[int, int, int]
    resize: str
    mean: list[float]
    std: list[float]
    recipe: dict[str, Any]
    routing: str | None
    iterations: int | None
    similarity: str | None
    decoder: bool
    primary_dim: int
    capsule_dim: int
    pixel_range: list[float]
    white_level: float | None
    flip: bool
    backbone: str
    depth: int | None
    pretrained_layers: Sequence[str]
    muon_layers: Sequence[str]
    threshold: float
    turns: int
    window: int
    grid: dict[str, Any]
    plan: dict[str, Any]
    scenes: dict[str, Any]
    lesson: int
    look_alikes: list[float]
    kept_share: float


def with_info(
    model: keras.Model,
    class_names: Sequence[str],
    input_shape: Sequence[int],
    pixel_range: Sequence[float] | None = None,
) -> keras.Model:
    """Your own network, with the facts that `predict`, `evaluate` and `export` need.

    The result has the same layers and scores, and keeps the facts when it is saved. Give the
    `pixel_range` that it was trained on, such as (0, 1), and it also takes every other range.
    """
    names, channels = [str(name) for name in class_names], image_shape(model)[2]
    if not len(names) == len(set(names)) == count_classes(model):
        raise InputError(f"Give each of {count_classes(model)} classes its own name.")
    if pixel_range is not None and not (len(pixel_range) == 2 and pixel_range[0] < pixel_range[1]):
        raise InputError(f"`pixel_range` is (black, white). Received: {pixel_range}")
    if len(input_shape) != 3 or input_shape[2] != channels:
        raise InputError(f"`input_shape` is (height, width, {channels}). Received: {input_shape}")
    facts: dict[str, Any] = {
        "head": "custom",
        "backbone": "custom",
        "dataset": None,
        "class_names": names,
        "input_shape": [*map(int, input_shape)],
        "threshold": DEFAULT_THRESHOLD,
    }
    black, white = map(float, (0, 255) if pixel_range is None else pixel_range)
    if pixel_range is not None:
        facts["pixel_range"] = [black, white]
    mean, std = -black / (white - black), 1 / (white - black)
    images = keras.Input(image_shape(model), name="images")
    pixels = PixelNormalization([mean] * channels, [std] * channels, facts)(images)
    return keras.Model(images, model(pixels), name=model.name)


def pixel_levels(model: keras.Model, images: Any) -> Any:
    """A batch of images from 0 to 255, as this model reads their range."""
    return _carrier(model).levels(images)


def _carrier(model: keras.Model) -> PixelNormalization:
    check_is_model(model)
    for layer in find_layers(model, PixelNormalization):
        if layer.info:
            return layer
    raise InputError(
        f"The model {model.name!r} does not record its class names and training size. "
        "Use a model made by `build_model` or `keras-pscaps train`, or give yours to `with_info`."
    )


def model_info(model: keras.Model) -> ModelInfo:
    """The description that is saved with a model from `build_model` or `with_info`."""
    carrier = _carrier(model)
    info = carrier.info
    if info.get("plan", {}).pop("has_small_class", False):
        info["plan"]["smallest_class"] = _SMALL_CLASS_IN_OLDER_FILES
    derived: dict[str, Any] = {
        "num_classes": len(info["class_names"]),
        "input_shape": tuple(info["input_shape"]),
        "mean": list(carrier.mean),
        "std": list(carrier.std),
    }
    if info.get("routing") and (routed := find_layers(model, Capsule)):
        algorithm = routed[-1].algorithm
        derived["routing"] = algorithm.name
        derived |= {name: getattr(algorithm, name, None) for name in ("iterations", "similarity")}
    return cast(ModelInfo, _DEFAULTS_FOR_OLDER_FILES | info | derived)


def info_or_defaults(model: keras.Model) -> ModelInfo:
    """`model_info`, or for a user's own network numbered classes and the default threshold."""
    count = count_classes(model)
    try:
        return model_info(model)
    except InputError:
        names = [str(index) for index in range(count)]
        return {"class_names": names, "threshold": DEFAULT_THRESHOLD}


def set_threshold(model: keras.Model, threshold: float) -> None:
    """Records the score from which a class counts as present. It is saved with the model."""
    check_threshold(threshold)
    update_info(model, threshold=float(threshold))


def update_info(model: keras.Model, **facts: Any) -> None:
    carrier = _carrier(model)
    carrier.info = {**carrier.info, **facts}


def has_fixed_size(model: keras.Model) -> bool:
    return None not in image_shape(model)[:2]


def require_any_size(model: keras.Model, task: str) -> None:
    if has_fixed_size(model):
        height, width, _ = image_shape(model)
        raise InputError(
            f"{task} needs a model that takes any image size, and {model.name!r} has a fixed input "
            f"size of {height}×{width}, so a wider image does not fit. Score it on single images "
            "(`objects=[1]`, `--objects 1`), use the 'ps' head, or start your own network with "
            "`keras.Input((None, None, channels))`."
        )
