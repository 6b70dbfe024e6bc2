"""Image classification sets from tensorflow-datasets."""

import io
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from keras_pscaps.backends import import_tensorflow
from keras_pscaps.data.decode import cover, open_image, peek_shape
from keras_pscaps.data.image_data import ImageData
from keras_pscaps.data.readers.common import SPLIT_ALIASES, ReadOptions
from keras_pscaps.data.split import Split
from keras_pscaps.data.store import collect_images
from keras_pscaps.errors import InputError
from keras_pscaps.presets import PRESETS


def read(
    name: str, data_dir: Path | None, options: ReadOptions, by_hand: str | None = None
) -> ImageData:
    """`by_hand` names the files that a user can fetch if the download fails."""
    import_tensorflow(f"Reading {name!r} through tensorflow-datasets")
    import tensorflow_datasets as tfds

    builder = _builder(tfds, name, data_dir)
    features = builder.info.features
    keys = builder.info.supervised_keys or ("image", "label")
    kinds = (tfds.features.Image, tfds.features.ClassLabel)
    if not all(
        isinstance(key, str) and key in features and isinstance(features[key], kind)
        for key, kind in zip(keys, kinds, strict=False)
    ):
        raise InputError(f"{name!r} is not a set of images with one class each. Choose another.")
    image_key, label_key = keys[:2]
    if not builder.is_prepared():
        _download(tfds, builder, data_dir, by_hand)

    def examples(split: str) -> Iterator[tuple[io.BytesIO, int]]:
        config = tfds.ReadConfig(try_autocache=False)
        decoders = {image_key: tfds.decode.SkipDecoding()}
        dataset = builder.as_dataset(split, decoders=decoders, read_config=config)
        dataset = dataset.map(lambda example: (example[image_key], example[label_key]))
        for images, labels in dataset.batch(64).as_numpy_iterator():
            # Sets with hidden test labels mark them -1.
            yield from ((io.BytesIO(x), y) for x, y in zip(images, labels, strict=True) if y >= 0)

    def decode(split: str, labels: list[int]) -> Iterator[np.ndarray]:
        for encoded, label in examples(split):
            labels.append(label)
            yield cover(open_image(encoded), shape)

    names = [split for split in builder.info.splits if split in SPLIT_ALIASES]
    declared = tuple(features[image_key].shape)
    measured = (peek_shape(encoded) for split in names for encoded, _ in examples(split))
    shape = options.common_shape(measured if None in declared else [declared])
    splits = {}
    for split in names:
        labels: list[int] = []
        images = collect_images(decode(split, labels))
        if labels:
            splits[SPLIT_ALIASES[split]] = Split(images, np.array(labels, np.int64))
    if not splits:
        raise InputError(f"{name!r} has no labelled train, validation or test split.")
    return ImageData(list(features[label_key].names), splits)


def _builder(tfds: Any, name: str, data_dir: Path | None) -> Any:
    try:
        return tfds.builder(name, data_dir=data_dir)
    except (tfds.core.DatasetNotFoundError, ValueError) as error:
        raise InputError(
            f"{name!r} is neither a path nor a known data set. Choose from: "
            f"{', '.join(PRESETS)}; or name an image set of tensorflow-datasets."
        ) from error


def _download(tfds: Any, builder: Any, data_dir: Path | None, by_hand: str | None) -> None:
    try:
        # TFDS prints its notices on standard output, which is for a command's results.
        with redirect_stdout(sys.stderr):
            builder.download_and_prepare(
                download_config=tfds.download.DownloadConfig(try_download_gcs=False)
            )
    except Exception as error:  # each data set's own code runs here, and may raise anything
        folder = data_dir or "a folder"
        remedy = (
            f"Put {by_hand} in {folder}"
            if by_hand
            else f"Prepare it on another machine and copy its {builder.name}/ folder into {folder}"
        )
        raise InputError(
            f"{builder.name} could not be prepared ({error}). {remedy}, and pass that as "
            "--data-dir (`data_dir`)."
        ) from error
