"""Loading what a detector is trained on: photos with boxes, or images with one label each."""

import os
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from keras_pscaps.data.box_data import BoxData, Photo
from keras_pscaps.data.clips.sources import is_video
from keras_pscaps.data.decode import UnreadableImageError, peek_shape, transparency_of, whole_size
from keras_pscaps.data.image_data import ImageData
from keras_pscaps.data.load import load_dataset
from keras_pscaps.data.readers.clip_frames import saved_frames
from keras_pscaps.data.readers.image_files import (
    attempt_each,
    find_files,
    list_files,
    list_images,
    report_unreadable,
)
from keras_pscaps.files import PathLike
from keras_pscaps.scenes.sheets import LARGEST_SIDE, fill_their_frames
from keras_pscaps.training.config import TrainConfig

_THUMBNAIL_SIDE = 8


class Source(NamedTuple):
    """`boxes` is `"given"`, `"whole"` for small images cut to their object, or else `"to find"`.

    Until a photo's box is found, it has one around the whole photo.
    """

    data: BoxData | ImageData
    boxes: str


def load_source(config: TrainConfig, is_whole: bool | None = None) -> Source:
    """A detector has few photos to spare, so it holds out one split and not two.

    `is_whole` is what an earlier start of the same run decided.
    """
    load = partial(
        load_dataset,
        config.data,
        data_dir=config.data_dir,
        validation_split=config.validation_split or 0,
        test_split=0,
        skip_corrupt=config.skip_corrupt,
        task="detect",
    )
    data = load(image_size=_THUMBNAIL_SIDE)
    if isinstance(data, BoxData):
        return Source(data, "given")
    if data.split("train").files is None:
        data = load()
        if is_whole is None:
            is_whole = _are_whole(data)
        return Source(data, "whole" if is_whole else "to find")
    splits = {
        name: list(map(_unboxed_photo, split.files, split.labels))
        for name, split in data.splits.items()
    }
    sizes = np.array([photo.size for photo in splits["train"]])
    is_like_mnist = sizes.max() <= LARGEST_SIDE and not np.ptp(sizes, axis=0).any()
    if is_whole or (is_whole is None and is_like_mnist):
        height, width = np.median(sizes, axis=0).round()
        small = load(image_size=(int(height), int(width)))
        if is_whole or (_are_whole(small) and transparency_of(splits["train"][0].file) is None):
            return Source(small, "whole")
    photos = BoxData(data.class_names, splits, held_out=data.held_out, account=data.account)
    return Source(photos, "to find")


def _are_whole(data: ImageData) -> bool:
    return max(data.input_shape[:2]) <= LARGEST_SIDE and fill_their_frames(data.split("train"))


def photos_and_frames(place: PathLike) -> list[str]:
    """The photos at a path, and some sharp frames of each clip there."""
    path = os.path.abspath(os.path.expanduser(place))
    clips = list(filter(is_video, list_files(path) if os.path.isdir(path) else [path]))
    frames = [frame for clip in clips for frame in saved_frames(clip)]
    if not clips:
        return find_files(path)
    return [*list_images(path), *frames] if os.path.isdir(path) else frames


def _unboxed_photo(file: str, label: int) -> Photo:
    height, width, _ = peek_shape(file)
    return Photo.of(os.path.abspath(file), (height, width), [0, 0, width, height], [label])


def with_backgrounds(data: BoxData, config: TrainConfig) -> BoxData:
    """Adds the photos with no object to the training split."""
    if config.backgrounds is None:
        return data
    files = photos_and_frames(config.backgrounds)
    measured = dict(zip(files, attempt_each(whole_size, files, "Checking"), strict=True))
    problems = [str(m) for m in measured.values() if isinstance(m, UnreadableImageError)]
    report_unreadable(problems, config.skip_corrupt)
    empty = [Photo.of(f, m[0], [], []) for f, m in measured.items() if isinstance(m, tuple)]
    # The folder may lie among the class folders, where it looks like a class.
    splits = {n: [p for p in own if p.file not in measured] for n, own in data.splits.items()}
    splits["train"] = splits.get("train", []) + empty
    kept = replace(data, splits={name: own for name, own in splits.items() if own})
    lost = _used_names(data) - _used_names(kept)
    return kept.relabelled([name for name in data.class_names if name not in lost])


def _used_names(data: BoxData) -> set[str]:
    return {data.class_names[i] for own in data.splits.values() for p in own for i in p.labels}
