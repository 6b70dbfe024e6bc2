"""Putting photos into a bank: singles, photos with boxes, and crops that a user has sorted."""

import math
import os
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from keras_pscaps.cutouts import dino, sam
from keras_pscaps.cutouts.bank import NOT, Bank, Entry
from keras_pscaps.cutouts.filled_boxes import outline_box, outline_crop
from keras_pscaps.cutouts.finder import doubtful, find_objects
from keras_pscaps.cutouts.guessing import NO_OBJECT
from keras_pscaps.cutouts.masks import Outline, Outliner, around, corner_of, outline_mask
from keras_pscaps.cutouts.outlining import outline_by_colour
from keras_pscaps.cutouts.places import Describer, describe_colours
from keras_pscaps.data.decode import UnreadableImageError, open_image, peek_shape, transparency_of
from keras_pscaps.data.provenance import file_digest
from keras_pscaps.data.split import evenly_spread
from keras_pscaps.detection.crops import CropOrigin, crop_origin
from keras_pscaps.errors import InputError
from keras_pscaps.models.backbones.imagenet import download

_WORKING_SIDE = 1440
# This many photos and their features take about 1.5 GiB.
_PHOTOS_IN_A_GROUP, _EMPTY_PHOTOS_IN_A_GROUP = 210, 20
# For fewer photos, compiling a network takes longer than it saves.
_FEWEST_TO_COMPILE_FOR = 24
_CROP_MARGIN = 0.4
_REMEDY = (
    "Name the two files dinov2.safetensors and sam2.safetensors, and give their folder with "
    "--cutout-weights (`cutout_weights`). Or give none there, to find the objects by colour alone."
)


class Single(NamedTuple):
    """A file that shows one thing of the class `name`, or with None nothing."""

    file: str
    name: str | None
    held_out: bool = False

    def key(self) -> str:
        return file_digest(self.file)


class Filler:
    """Adds photos to a bank. `weights` is `"download"`, `"none"`, or a folder of the two files."""

    def __init__(
        self, bank: Bank, weights: str, lesson: int, white: float | None, say: Callable[[str], None]
    ) -> None:
        self.bank, self.weights, self.lesson, self.say = bank, weights, lesson, say
        self.white, self._has_many = white, False

    @cached_property
    def _describe(self) -> Describer:
        if self.weights == "none":
            return describe_colours
        return dino.Dino(self._file("dinov2", dino.SOURCE), self._has_many)

    @cached_property
    def _outliner(self) -> Outliner:
        if self.weights == "none":
            return outline_by_colour
        return sam.Sam(self._file("sam2", sam.SOURCE), self._has_many)

    def _file(self, name: str, source: tuple[str, str]) -> Path:
        if self.weights == "download":
            return download(*source, _REMEDY)
        if not (path := Path(self.weights, f"{name}.safetensors")).is_file():
            raise InputError(f"There is no file {path}. Save it from {source[0]}. {_REMEDY}")
        return path

    def add_singles(self, singles: Sequence[Single]) -> None:
        """Each group is saved as soon as it is done, so a killed run goes on from there."""
        new = {single.key(): single for single in singles}
        new = {key: single for key, single in new.items() if not self._knows(key, single)}
        self._has_many = len(new) >= _FEWEST_TO_COMPILE_FOR
        self.bank.save()
        to_find = [(key, one) for key, one in new.items() if not self._add_if_plain(key, one)]
        self.bank.save()
        to_find.sort(key=lambda item: item[1].name or "")
        empty = evenly_spread(
            [one for one in singles if one.name is None], _EMPTY_PHOTOS_IN_A_GROUP
        )
        count = math.ceil(len(to_find) / _PHOTOS_IN_A_GROUP)
        for start in range(count):
            self._add_found(dict(to_find[start::count]), empty)
            self.bank.save()

    def _knows(self, key: str, single: Single) -> bool:
        """A photo that has moved to another class's folder is forgotten, to be cut again."""
        entry = self.bank.entries.get(key)
        if entry and (entry.names[-1:] or [None]) != [None if single.name == NOT else single.name]:
            self.bank.remove(key)
        return key in self.bank.entries

    def _add_if_plain(self, key: str, single: Single) -> bool:
        """Adds a photo that needs no search, and says whether it was one."""
        origin, mask = crop_origin(single.file), transparency_of(single.file)
        if single.name is None:
            self._add(key, single, "empty", self._pixels(single.file), None)
        elif origin and single.name != NOT:
            self._add_correction(key, single, origin)
        elif single.name == NOT:
            photo = self._pixels(single.file)
            outline = outline_crop(photo, self._outliner)
            entry = self._entry(single, "correction", peek_shape(single.file)[:2])
            self.bank.add(key, entry, photo, [(NOT, outline)])
        elif mask is not None:
            photo = self._pixels(single.file)
            shown = np.asarray(mask.resize(photo.shape[1::-1])) > 127
            self._add(key, single, "single", photo, outline_mask(shown), not shown.any())
        else:
            return False
        return True

    def _add_found(self, singles: dict[str, Single], empty: Sequence[Single]) -> None:
        self.say(f"The photos have no boxes. Cutting the object out of {len(singles)} of them.")
        _, labels = np.unique([str(one.name) for one in singles.values()], return_inverse=True)
        photos = [self._pixels(one.file) for one in (*singles.values(), *empty)]
        every = np.append(labels, [NO_OBJECT] * len(empty)).astype(int)
        outlines = find_objects(photos, every, self._describe, self._outliner)
        doubts = doubtful(outlines, [photo.shape for photo in photos[: len(labels)]], labels)
        for row, (key, single) in enumerate(singles.items()):
            self._add(key, single, "single", photos[row], outlines[row], doubts[row])

    def _add(
        self,
        key: str,
        single: Single,
        kind: str,
        photo: np.ndarray,
        outline: Outline | None,
        is_doubtful: bool = False,
    ) -> None:
        size = peek_shape(single.file)[:2]
        if outline is None or single.name is None:
            self.bank.add(key, self._entry(single, kind, size), photo)
            return
        box = (outline.box * size[0] / len(photo)).round(1).tolist()
        facts = {"boxes": [box], "names": [single.name], "quality": round(outline.quality, 3)}
        entry = self._entry(single, kind, size, **facts)
        self.bank.add(key, entry, photo, [(single.name, outline)], is_doubtful)

    def _add_correction(self, key: str, single: Single, origin: CropOrigin) -> None:
        """The crop is seen in its surroundings if its photo is still there, and as it was."""
        crop = np.asarray(open_image(single.file).convert("RGB"))
        photo, box = _surroundings(origin, crop)
        fills = np.array_equal(box[2:], photo.shape[1::-1]) and not box[:2].any()
        outliner = self._outliner
        outline = outline_crop(photo, outliner) if fills else outline_box(photo, box, outliner)
        # Other objects may lie in the margin.
        facts = {"boxes": [[0, 0, *photo.shape[1::-1]], box.tolist()], "names": [None, single.name]}
        entry = self._entry(single, "correction", photo.shape[:2], **facts)
        self.bank.add(key, entry, photo, [(str(single.name), outline)])

    def add_boxed(
        self, photos: Sequence[tuple[str, np.ndarray, list[str | None]]], kind: str, most: int
    ) -> None:
        """Takes each photo's file, boxes and names, and cuts out at most so many of a class."""
        cut_so_far: Counter[str] = Counter()
        for file, placed, names in photos:
            if (key := file_digest(file)) in self.bank.entries:
                continue
            photo, size, cut = self._pixels(file), peek_shape(file)[:2], {}
            for name, box in zip(names, placed * len(photo) / size[0], strict=True):
                if (
                    name
                    and name not in cut
                    and cut_so_far[name] < most
                    and min(box[2:] - box[:2]) > 4
                ):
                    cut[name] = outline_box(photo, box, self._outliner)
            cut_so_far.update(cut.keys())
            facts = {"boxes": placed.round(1).tolist(), "names": names}
            entry = self._entry(Single(file, None), kind, size, **facts)
            self.bank.add(key, entry, photo, list(cut.items()))
        self.bank.save()

    def _pixels(self, file: str) -> np.ndarray:
        reduction = max(1, max(peek_shape(file)[:2]) // _WORKING_SIDE)
        image = open_image(file, self.white, reduction=reduction).convert("RGB")
        image.thumbnail((_WORKING_SIDE,) * 2, Image.Resampling.BILINEAR)
        return np.asarray(image)

    def _entry(self, single: Single, kind: str, size: Sequence[int], **facts: object) -> Entry:
        facts |= {"held_out": single.held_out, "lesson": self.lesson}
        return Entry(os.path.basename(single.file), kind, list(size), **facts)  # type: ignore[arg-type]


def _surroundings(origin: CropOrigin, crop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A part of the crop's photo and the crop's box in it, or else the crop itself."""
    box, alone = np.array(origin.box), (crop, np.array([0, 0, *crop.shape[1::-1]]))
    try:
        photo = np.asarray(open_image(origin.photo or "", page=origin.frame or 0).convert("RGB"))
    except (UnreadableImageError, OSError):
        return alone
    there = photo[around(box, 0)]
    if not there.size or np.abs(there.mean(axis=(0, 1)) - crop.mean(axis=(0, 1))).max() > 8:
        return alone
    region = around(box, _CROP_MARGIN)
    return photo[region], box - corner_of(region)
