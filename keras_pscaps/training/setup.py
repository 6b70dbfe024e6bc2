"""From a configuration to a classifier's data and its first model."""

import hashlib
import json
from dataclasses import replace

import keras
import numpy as np

from keras_pscaps.data.image_data import ImageData
from keras_pscaps.data.load import load_dataset
from keras_pscaps.data.split import first_of_each_class
from keras_pscaps.data.symmetry import keeps_classes, merged_classes, mirrored
from keras_pscaps.errors import InputError, check_choice
from keras_pscaps.models.backbones.paper import count_stages
from keras_pscaps.models.build import build_model
from keras_pscaps.models.heads import HEADS
from keras_pscaps.models.info import model_info, update_info
from keras_pscaps.models.loading import load_model
from keras_pscaps.recipes import Recipe
from keras_pscaps.training import fine_tuning
from keras_pscaps.training.config import TrainConfig

# A training step needs about 2 KiB for each pixel of the batch, so this is about 30 GiB.
_MAX_PIXELS_PER_BATCH = 16_000_000
_USUAL_BATCH = 64
_SMALLEST_BATCH = 8
_FEWEST_STEPS = 8
_IMAGES_COMPARED = 600


def load_data(config: TrainConfig, shape: tuple[int, int, int] | None) -> ImageData:
    """`shape` is that of a model which the images should fit, unless the configuration differs."""
    size = config.image_size or (shape and shape[:2])
    if size:
        _check_batch(config.batch_size or _SMALLEST_BATCH, *np.broadcast_to(size, 2))
    data = load_dataset(
        config.data,
        data_dir=config.data_dir,
        validation_split=config.validation_split or 0,
        image_size=size,
        channels=config.channels or (shape[2] if shape and shape[2] in (1, 3) else None),
        skip_corrupt=config.skip_corrupt,
        task="classify",
        viewpoints=config.viewpoints,
        shrink_large=True,
    )
    _check_batch(min(batch_size(config, data), len(data.split("train"))), *data.input_shape[:2])
    if "test" not in data.splits:
        raise InputError("No image is left to test on. Give at least two images of each class.")
    return data


def _check_batch(count: int, height: int, width: int) -> None:
    if count * height * width > _MAX_PIXELS_PER_BATCH:
        raise InputError(
            f"A batch of {count} images of {height}×{width} is past the limit of "
            f"{_MAX_PIXELS_PER_BATCH:,} pixels. Give a smaller --image-size or --batch-size."
        )


def batch_size(config: TrainConfig, data: ImageData) -> int:
    """By default, a small data set gets smaller batches, so that it has enough steps to learn."""
    if config.batch_size or config.full_recipe().name == "paper" or config.strategy != "single":
        return config.batch_size or _USUAL_BATCH
    return min(max(len(data.split("train")) // _FEWEST_STEPS, _SMALLEST_BATCH), _USUAL_BATCH)


def decide_mirroring(data: ImageData) -> tuple[bool, str]:
    """Whether to mirror a user's own images, and why. In doubt they are left as they are."""
    train = data.split("train")
    images, labels = train.select(first_of_each_class(train.labels, _IMAGES_COMPARED)).arrays()
    if pairs := merged_classes(images, labels, mirrored):
        first, second = (data.class_names[label] for label in pairs[0])
        return False, f"Images are not mirrored, since that makes {first!r} look like {second!r}."
    if len(np.unique(labels)) == data.num_classes and keeps_classes(images, labels, mirrored):
        return True, "Images are mirrored at random, since each class still looks like itself."
    return False, "Images are not mirrored, since that may change their class. If not, give --flip."


def fingerprint(data: ImageData) -> str:
    """Changes with the classes, the image shape, or the number or order of any split's labels."""
    digest = hashlib.sha256(json.dumps([data.class_names, data.input_shape]).encode())
    for name, split in data.splits.items():
        digest.update(name.encode() + np.asarray(split.labels, "<i8").tobytes())
    return digest.hexdigest()


def source_model(config: TrainConfig) -> keras.Model | None:
    return load_model(config.from_model) if config.from_model else None


def recipe_for(config: TrainConfig, head: str) -> Recipe:
    """Heads that are tied to positions would be trained on one framing and tested on another."""
    recipe = config.full_recipe()
    check_choice("head", head, HEADS)
    if HEADS[head].tied_to_positions and (HEADS[head].whole_network or config.canvas is None):
        return replace(recipe, canvas=1.0)
    return recipe


def first_model(
    config: TrainConfig, data: ImageData, total_steps: int, source: keras.Model | None
) -> keras.Model:
    known = model_info(source) if source else {}
    head = config.head or known.get("head", "ps")
    if source and known["backbone"] == "paper":
        _check_fits(known["input_shape"], data.input_shape)
    options = fine_tuning.model_options(config, head, recipe_for(config, head), source, "paper")
    if source is None:
        options["mean"], options["std"] = data.statistics()
    elif known["head"] == head:
        options |= {key: known.get(key) for key in ("primary_dim", "capsule_dim")}
    model = build_model(
        head,
        data.name,
        class_names=data.class_names,
        input_shape=data.input_shape,
        decoder=config.decoder,
        total_steps=total_steps,
        **options,
    )
    update_info(model, white_level=data.white_level)
    if source:
        fine_tuning.copy_weights(source, model)
    return model


def _check_fits(trained: tuple[int, ...], new: tuple[int, ...]) -> None:
    if trained[2] != new[2] or count_stages(*trained[:2]) != count_stages(*new[:2]):
        raise InputError(
            f"The model to fine-tune was trained on images of {trained}, and {new} needs another "
            "network. Leave out --image-size and --channels, or train from scratch."
        )
