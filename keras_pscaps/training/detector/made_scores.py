"""Scoring a detector on scenes that are made from objects which it never trained on."""

from dataclasses import replace
from pathlib import Path

from keras_pscaps.data import boxes
from keras_pscaps.data.box_data import Photo
from keras_pscaps.detection.detections import Detections
from keras_pscaps.detection.detector import Detector
from keras_pscaps.evaluation.detection import LOWEST_SCORE, Scorecard
from keras_pscaps.files import atomic_path
from keras_pscaps.machine import two_at_a_time
from keras_pscaps.scenes.batches import SceneBatches

_SCENES, _OBJECTS_ACROSS = 48, 5


def score_made_scenes(detector: Detector, batches: SceneBatches, folder: Path) -> Scorecard:
    """The scenes are wider than those of `batches`, and are saved in `folder`."""
    tile, _, channels = batches.shape
    side = max(tile, round(_OBJECTS_ACROSS * detector.info["grid"]["object_size"]))
    wide = replace(batches, shape=(side, side, channels))

    def scored(index: int) -> tuple[Photo, Detections]:
        scene, file = wide.scene(0, index), folder / f"scene_{index}.png"
        with atomic_path(file) as draft:
            scene.image.save(draft, compress_level=1)
        is_whole = scene.labels >= 0
        photo = Photo.of(str(file), (side, side), scene.boxes[is_whole], scene.labels[is_whole])
        (finds,) = detector(file, threshold=LOWEST_SCORE, scale=1, sizes=(1, 1))
        # A sliver at the edge is neither asked for nor forbidden.
        return photo, finds[~boxes.contain(scene.boxes[~is_whole], finds.points).any(axis=1)]

    photos, found = zip(*two_at_a_time(scored, range(_SCENES)), strict=True)
    return Scorecard(photos, found)
