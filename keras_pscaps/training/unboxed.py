"""The first stage of a detector's run on data with one label an image: getting its boxes."""

import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import keras
import numpy as np
from PIL import Image

from keras_pscaps.data.box_data import BoxData, Photo
from keras_pscaps.data.image_data import ImageData
from keras_pscaps.data.provenance import file_digest
from keras_pscaps.data.split import first_of_each_class
from keras_pscaps.detection.detections import Detections
from keras_pscaps.detection.writers import coco_content
from keras_pscaps.errors import InputError, listing
from keras_pscaps.files import atomic_path, write_json
from keras_pscaps.labelling import cut_outs
from keras_pscaps.labelling.features import Looker
from keras_pscaps.labelling.finder import Found, doubtful, find_boxes, groups
from keras_pscaps.reporting.found_boxes import save_found_boxes
from keras_pscaps.training.run_folder import RunFolder

# The most images to train on, and the most in each other split. A run could not use more.
_MOST_PHOTOS = (2000, 240)
_MOST_CUT_OUTS = (12_000, 360)
_HOW_TO_PHOTOGRAPH = (
    "Photograph each thing alone and whole, a tenth to half as wide as the photo, on backgrounds "
    "of another colour that the other classes have too. Move it between photos, and add a few "
    "photos of the empty backgrounds with --backgrounds."
)


def as_photos(
    data: ImageData, folder: RunFolder, whole: bool, say: Callable[[str], None]
) -> BoxData:
    """Saves images that are held as arrays, one to a file or else laid out `whole` on sheets."""
    splits: dict[str, list[Photo]] = {}
    limits = _MOST_CUT_OUTS if whole else _MOST_PHOTOS
    for name, every in data.splits.items():
        split = every.select(_usable(every.labels, name, limits, say))
        height, width, _ = split.image_shape
        singles = (
            (x, [0, 0, width, height], [y])
            for part in split.chunks()
            for x, y in zip(*part, strict=True)
        )
        splits[name] = []
        for index, (pixels, boxes, labels) in enumerate(
            cut_outs.sheets(split) if whole else singles
        ):
            file = folder.made_photos / f"{name}_{index}.png"
            with atomic_path(file) as draft:
                Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(draft)
            splits[name].append(Photo.of(str(file.absolute()), pixels.shape[:2], boxes, labels))
    return BoxData(data.class_names, splits, held_out=data.held_out)


def _usable(
    labels: np.ndarray, split: str, limits: tuple[int, int], say: Callable[[str], None]
) -> np.ndarray:
    most = limits[split != "train"]
    if len(labels) > most:
        say(f"Using {most:,} of the {len(labels):,} {split} images, evenly from each class.")
    return first_of_each_class(labels, most)


def with_found_boxes(
    data: BoxData, folder: RunFolder, model: keras.Model, say: Callable[[str], None]
) -> BoxData:
    """Replaces each photo's box with the one that is found in it. Doubtful photos are left out."""
    split_of: dict[Photo, str] = {}
    for name, own in data.splits.items():
        labels = np.array([photo.labels[0] if len(photo.labels) else -1 for photo in own])
        split_of |= {own[row]: name for row in _usable(labels, name, _MOST_PHOTOS, say)}
    photos = [photo for photo in split_of if len(photo.labels)]
    found = _find_or_recall(list(split_of), folder, model, say)
    doubts = doubtful(photos, [found[photo] for photo in photos])
    shown = {
        photo: Detections(
            photo.labels,
            np.array([found[photo].clarity]),
            np.array([found[photo].box], float),
            data.class_names,
            photo.size,
            photo.file,
        )
        for photo in photos
    }
    if not folder.found_boxes.exists():
        save_found_boxes(list(shown.values()), doubts, folder.found_sheet)
        named = {p: "train" if s in data.held_out else s for p, s in split_of.items()}
        _save_annotations(shown, named, data.class_names, folder)
    say(
        f"Found an object in {len(photos) - doubts.sum()} of {len(photos)} photos, and will use "
        f"those. Look at {folder.found_sheet}. The boxes are in {folder.found_boxes}."
    )
    _check_classes(photos, doubts, data.class_names, folder)
    splits: dict[str, list[Photo]] = {}
    for photo, is_doubtful in zip(photos, doubts, strict=True):
        if not is_doubtful:
            splits.setdefault(split_of[photo], []).append(replace(photo, boxes=shown[photo].boxes))
    splits.setdefault("train", []).extend(photo for photo in split_of if photo not in shown)
    return replace(data, splits=splits)


def _find_or_recall(
    photos: list[Photo], folder: RunFolder, model: keras.Model, say: Callable[[str], None]
) -> dict[Photo, Found]:
    """Each group's boxes are stored as soon as they are found, so a killed run goes on from it."""
    record, looker = folder.read_labelling(), cache(lambda: Looker(model))
    digests, found = {photo: file_digest(photo.file) for photo in photos}, record["found"]
    for group in groups(photos):
        if any(digests[photo] not in found for photo in group):
            say(f"The photos have no boxes. Finding the object in {len(group)} of them.")
            found |= zip(map(digests.get, group), find_boxes(group, looker()), strict=True)
            write_json(folder.labelling, record)
    return {photo: Found(*found[digests[photo]]) for photo in photos if len(photo.labels)}


def _save_annotations(
    shown: dict[Photo, Detections], splits: dict[Photo, str], names: list[str], folder: RunFolder
) -> None:
    home, none = os.path.realpath(folder.path), np.zeros(0, int)
    content = coco_content(
        {
            Path(os.path.relpath(os.path.realpath(photo.file), home)).as_posix(): shown.get(
                photo, Detections(none, none, photo.boxes, names, photo.size)
            )
            for photo in splits
        }
    )
    for image, split in zip(content["images"], splits.values(), strict=False):
        image["split"] = split
    folder.write_found_boxes(content)


def _check_classes(
    photos: list[Photo], doubts: np.ndarray, names: list[str], folder: RunFolder
) -> None:
    if doubts.all():
        raise InputError(
            f"No object could be told from its background. {_HOW_TO_PHOTOGRAPH} Or correct the "
            f"boxes in {folder.found_boxes}, and give that file as --data."
        )
    labels = np.array([photo.labels[0] for photo in photos])
    failed = [
        f"{names[label]}: found in {np.sum(~own)} of {len(own)} photo(s)"
        for label in np.unique(labels)
        if (own := doubts[labels == label]).mean() > 0.5
    ]
    if failed:
        warnings.warn(
            f"The object of {len(failed)} class(es) could not be found in most of their photos. "
            f"{_HOW_TO_PHOTOGRAPH}{listing(failed)}",
            stacklevel=2,
        )
