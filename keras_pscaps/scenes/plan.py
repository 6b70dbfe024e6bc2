"""Working out, from the training photos alone, how to train a detector on them."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from keras_pscaps.data import boxes
from keras_pscaps.data.box_data import Photo
from keras_pscaps.errors import InputError
from keras_pscaps.scenes.batches import SceneBatches
from keras_pscaps.scenes.pasting import Paste
from keras_pscaps.scenes.photo_pool import PhotoPool
from keras_pscaps.scenes.transforms import (
    MadeUpBackground,
    PhotoView,
    Poses,
    Relight,
    Upright,
    WrongSizeView,
)

LARGEST_SCALE = 4
_SMALLEST_TILE = 96
_FEWEST_SCENES, _MOST_SCENES = 11_000, 16_000
_MORE_SCENES_FROM_SCRATCH = 1.5
_TURNED_SHARES = (0.1, 0.5)
# A frame costs time in every search, so a few objects at an edge do not earn one.
_CUT_SHARE_FOR_A_FRAME = 0.1
_AT_THE_EDGE = 0.01
# This bounds the length of a run, whatever the tile.
_MOST_PIXELS = 18_000 * 160**2
# Each zoom at which objects are taught as background, and its share of the scenes.
_WRONG_ZOOMS = {3.0: 0.14, 1 / 3: 0.08}
_ZOOMED_PIXELS, _ZOOMED_PHOTOS = 200_000_000, 200


@dataclass(frozen=True)
class Plan:
    """Saved with the model, because detection has to scale photos as training did.

    Attributes:
        scale: The factor that brings the typical object to `object_size` pixels.
        object_size: The side that suits the backbone.
        photo_side: The typical training photo's side, as the root of its area.
        tile: The side of a training scene.
        window: The head's window, in cells of the feature map.
        scenes: How many scenes the whole run should see.
        crowding: How many objects a real view around one object holds.
        photo_size: The commonest (height, width) of the training photos.
        framed: The photos' edges cut many objects, so the model learns what to make of those.
            Detection then shows it each edge as training does, with grey beyond.
        smallest_class: The side of that class's objects, as a share of the typical object's.
        anywhere: The scenes came from cut-outs, so objects may have any size beside their photos'.
        searched_pixels: Such a model searches every level of a photo up to this many pixels.
        small_share: It searches a larger level after a find below this share of `object_size`.
        detailed_side: A find that is narrower in its photo scores a little lower.
    """

    scale: float
    object_size: float
    photo_side: float
    tile: int
    window: int
    scenes: int
    crowding: float
    photo_size: Sequence[int] | None = None
    framed: bool = False
    smallest_class: float = 1.0
    anywhere: bool = False
    searched_pixels: int = 5_000_000
    small_share: float = 0.8
    detailed_side: float = 1

    def scale_for(self, photo: Photo) -> float:
        """A photo whose objects are far from the typical size gets a scale of its own."""
        sizes = object_sides([photo])
        if not len(sizes):
            return self.scale * min(1, 2 * self.photo_side / math.sqrt(math.prod(photo.size)))
        own = self.object_size / float(np.median(sizes))
        return min(float(np.clip(self.scale, own / 2, own * 1.5)), LARGEST_SCALE)


def object_sides(photos: Sequence[Photo]) -> np.ndarray:
    """Each object's side, as the root of its box's area."""
    return np.sqrt(np.concatenate([boxes.areas(photo.boxes[photo.counted]) for photo in photos]))


def make_plan(
    photos: Sequence[Photo], object_size: float, stride: int, pretrained: bool = True
) -> Plan:
    sides = object_sides(photos)
    if not len(sides):
        raise InputError("No training photo has an object. Add boxes, or check the split.")
    labels = np.concatenate([photo.labels[photo.counted] for photo in photos])
    scale = min(object_size / float(np.median(sides)), LARGEST_SCALE)
    class_sides = [np.median(sides[labels == label]) for label in np.unique(labels)]
    largest = scale * max(class_sides)
    tile = 32 * round(np.clip(1.5 * largest, 2.5 * object_size, 4 * object_size) / 32)
    tile = max(tile, _SMALLEST_TILE)
    scenes = min(_FEWEST_SCENES + 400 * len(np.unique(labels)) + len(sides), _MOST_SCENES)
    scenes = scenes if pretrained else round(_MORE_SCENES_FROM_SCRATCH * scenes)
    others = [
        (photo.counted.sum() - 1) * min(1, (tile / scale) ** 2 / math.prod(photo.size))
        for photo in photos
        if photo.counted.any()
    ]
    return Plan(
        scale=scale,
        object_size=object_size,
        photo_side=float(np.median([math.sqrt(math.prod(photo.size)) for photo in photos])),
        tile=tile,
        # About a third of an object: a wider window blurs neighbours into one peak.
        window=2 * int(scale * np.median(sides) / stride / 6) + 1,
        scenes=min(scenes, _MOST_PIXELS // tile**2),
        crowding=1 + float(np.mean(others)),
        photo_size=statistics.mode(tuple(map(int, photo.size)) for photo in photos),
        framed=sum(map(_count_cut_objects, photos)) > _CUT_SHARE_FOR_A_FRAME * len(sides),
        smallest_class=float(min(class_sides) / np.median(sides)),
    )


def _count_cut_objects(photo: Photo) -> int:
    """A lone object at the edge does not count: its photo was most likely cropped to it."""
    shares = photo.boxes[photo.counted] / np.tile(photo.size[::-1], 2)
    at_edge = (np.minimum(shares, 1 - shares) < _AT_THE_EDGE).any(axis=1)
    return int(at_edge.sum()) if len(shares) > 1 else 0


def choose_poses(photos: Sequence[Photo], flip: bool | None, turn: bool | None) -> Poses:
    """Unless told, few scenes are turned if each class's boxes are always tall, or always wide."""
    sides = np.concatenate([boxes.sides(photo.boxes[photo.counted]) for photo in photos])
    labels = np.concatenate([photo.labels[photo.counted] for photo in photos])
    tallness = np.log(sides[:, 1] / sides[:, 0])
    usual = np.bincount(labels, tallness)[labels]
    lying_otherwise = np.mean(tallness * np.sign(usual) < 0.05)
    turned = float(np.clip(3 * lying_otherwise, *_TURNED_SHARES))
    return Poses(flip is not False, turned if turn is None else turn * _TURNED_SHARES[1])


def scene_batches(
    photos: Sequence[Photo],
    plan: Plan,
    poses: Poses,
    *,
    channels: int,
    batch_size: int,
    steps: int,
    seed: int,
    turns: int = 0,
) -> SceneBatches:
    upright = [Upright(180 / turns)] if turns else []
    poses = replace(poses, turned=0) if turns else poses
    pool = PhotoPool(photos, [plan.scale_for(photo) for photo in photos])
    most_pasted = round(1.2 * (plan.tile / plan.object_size) ** 2)
    # Photos that are crowded already teach more as they are.
    paste = Paste(pool, poses, 0.85 / plan.crowding**1.5, math.ceil(most_pasted / plan.crowding))
    wrong_sizes = [
        WrongSizeView(PhotoView(_zoomed_pool(photos, plan, zoom), poses), pool.usual_sides, share)
        for zoom, share in _WRONG_ZOOMS.items()
    ]
    return SceneBatches(
        (PhotoView(pool, poses), *wrong_sizes, MadeUpBackground(), paste, *upright, Relight()),
        (plan.tile, plan.tile, channels),
        most_objects=most_pasted + 8 + math.ceil(8 * plan.crowding),
        batch_size=batch_size,
        steps=steps,
        seed=seed,
    )


def _zoomed_pool(photos: Sequence[Photo], plan: Plan, zoom: float) -> PhotoPool:
    """As many photos as fit, decoded afresh: enlarging the main pool's would blur them."""
    photos = [photo for photo in photos if photo.counted.any()]
    pixels = sum(math.prod(photo.size) * (zoom * plan.scale_for(photo)) ** 2 for photo in photos)
    step = max(math.ceil(pixels / _ZOOMED_PIXELS), len(photos) // _ZOOMED_PHOTOS)
    return PhotoPool(photos[::step], [zoom * plan.scale_for(photo) for photo in photos[::step]])
