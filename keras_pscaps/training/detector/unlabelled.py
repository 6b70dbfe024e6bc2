"""Learning the place where a detector will work, from photos of it that have no labels."""

from collections.abc import Callable, Sequence
from functools import partial

from keras_pscaps.cutouts.filling import Filler, Single
from keras_pscaps.data.split import evenly_spread
from keras_pscaps.detection.detector import Detector
from keras_pscaps.machine import two_at_a_time
from keras_pscaps.training.config import TrainConfig
from keras_pscaps.training.detector.photo_sources import photos_and_frames

_MOST_PHOTOS = 60
_CUT_OUTS_FOR_A_CLASS = 8
# Between these two scores, a find is taught neither as an object nor as background.
_POSSIBLE, _SURE = 0.12, 0.7


def unlabelled_files(config: TrainConfig) -> list[Single]:
    files = photos_and_frames(config.unlabelled) if config.unlabelled else []
    return [Single(file, None) for file in evenly_spread(files, _MOST_PHOTOS)]


def add_unlabelled(
    filler: Filler, detector: Detector, photos: Sequence[Single], say: Callable[[str], None]
) -> None:
    files = [photo.file for photo in photos if photo.key() not in filler.bank.entries]
    if not files:
        return
    labelled = []
    for (found,) in two_at_a_time(partial(detector, threshold=_POSSIBLE, every_page=False), files):
        pairs = zip(found.names, found.scores, strict=True)
        names = [str(name) if score >= _SURE else None for name, score in pairs]
        labelled.append((str(found.file), found.boxes, names))
    filler.add_boxed(labelled, "model-labelled", _CUT_OUTS_FOR_A_CLASS)
    sure = sum(name is not None for _, _, names in labelled for name in names)
    say(f"Learning from {sure} model-labelled objects in {len(files)} photos that had no labels.")
