"""Choosing what to teach from a folder of crops that a user has sorted."""

from collections.abc import Callable
from dataclasses import replace

from keras_pscaps.data.box_data import BoxData, Photo
from keras_pscaps.data.split import evenly_spread
from keras_pscaps.detection.crops import crop_origin

_UNMOVED_CROPS_FOR_A_CLASS = 5


def with_few_unmoved_crops(data: BoxData, say: Callable[[str], None]) -> BoxData:
    """Most crops were named rightly. They teach little, and must not crowd out the moved ones."""
    unmoved: dict[str, list[Photo]] = {}
    for photo in data.splits.get("train", []):
        origin = crop_origin(photo.file)
        if origin and [origin.name] == [data.class_names[label] for label in photo.labels]:
            unmoved.setdefault(origin.name, []).append(photo)
    spare: set[Photo] = set()
    for own in unmoved.values():
        spare |= {*own} - {*evenly_spread(own, _UNMOVED_CROPS_FOR_A_CLASS)}
    if spare:
        say(f"Leaving out {len(spare):,} of the crops that were not moved.")
    splits = {name: [p for p in own if p not in spare] for name, own in data.splits.items()}
    return replace(data, splits=splits)
