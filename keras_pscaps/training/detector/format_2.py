"""Resuming a run of format 2 that found boxes, and not cut-outs, in its photos."""

import math
from dataclasses import replace

import numpy as np

from keras_pscaps.data import boxes
from keras_pscaps.data.box_data import BoxData
from keras_pscaps.data.provenance import file_digest
from keras_pscaps.training.run_folder import RunFolder


def with_recorded_boxes(data: BoxData, folder: RunFolder) -> BoxData:
    """The photos with the boxes that the run recorded, without those that it doubted."""
    found = folder.read_labelling()["found"]
    every = [photo for photos in data.splits.values() for photo in photos if len(photo.labels)]
    recorded = {p: found[digest] for p in every if (digest := file_digest(p.file)) in found}
    placed, clarity = (np.array(part, float) for part in zip(*recorded.values(), strict=True))
    labels = np.array([photo.labels[0] for photo in recorded])
    is_clear = clarity >= max(0.2, np.median(clarity) / 2)
    sides = np.log(boxes.areas(placed) / [math.prod(photo.size) for photo in recorded]) / 2
    for label in np.unique(labels[is_clear]):
        sides[labels == label] -= np.median(sides[(labels == label) & is_clear])
    is_kept = is_clear & (np.abs(sides) <= math.log(2.5))
    kept = {p: box[None] for p, box, keep in zip(recorded, placed, is_kept, strict=True) if keep}
    splits = {
        name: [
            replace(p, boxes=kept.get(p, p.boxes)) for p in own if p in kept or not len(p.labels)
        ]
        for name, own in data.splits.items()
    }
    return replace(data, splits={name: photos for name, photos in splits.items() if photos})
