"""Sharp frames that differ from one another, so that a clip can stand in for photos."""

import warnings
from collections.abc import Iterator
from contextlib import closing

import numpy as np
from PIL import Image
from scipy import ndimage

from keras_pscaps.data.clips.reading import Clip, Frame, UnreadableClipError, import_av
from keras_pscaps.errors import check_count
from keras_pscaps.files import PathLike

_CANDIDATES_FOR_EACH_PICK = 3
_JUDGED_IN_A_STRETCH = 4
_JUDGED_SIDE, _GRID = 640, (40, 40)
# Blur lowers the measure many times over, and another view of the same thing far less.
_LEAST_SHARPNESS = 0.25
# In grey levels, over the cells that changed most, since the object may be small.
_LEAST_CHANGE, _CHANGED_CELLS = 10, 32


def pick_frames(path: PathLike, most: int = 24) -> Iterator[Frame]:
    """Yields from 1 to `most` frames of a video file, in the order of time.

    A file that is cut short gives a warning, and the frames before the cut are used.
    """
    check_count("most", most)
    clip = Clip(path)
    numbers, sharpness, looks = zip(
        *_candidates(clip, most * _CANDIDATES_FOR_EACH_PICK), strict=True
    )
    picked = {numbers[row] for row in _most_unlike(np.array(sharpness), np.array(looks), most)}
    with closing(clip.decoded()) as frames:
        for frame in frames:
            if frame.number in picked:
                yield clip.upright(frame)
            if frame.number == max(picked):
                return


def _candidates(clip: Clip, least: int) -> list[tuple[int, float, np.ndarray]]:
    """The sharpest frame of each stretch. Stretches double in length as the clip goes on."""
    converter = import_av().video.reformatter.VideoReformatter()
    best: dict[int, tuple[int, float, np.ndarray]] = {}
    length = 1

    def offer(candidate: tuple[int, float, np.ndarray]) -> None:
        stretch = candidate[0] // length
        best[stretch] = max(best.get(stretch, candidate), candidate, key=lambda one: one[1])

    try:
        for frame in clip.decoded():
            if frame.number % max(1, length // _JUDGED_IN_A_STRETCH):
                continue
            sides = np.array([frame.picture.width, frame.picture.height])
            width, height = np.ceil(sides * min(1, _JUDGED_SIDE / sides.max())).astype(int).tolist()
            small = converter.reformat(frame.picture, width, height, "rgb24", interpolation="AREA")
            pixels = small.to_ndarray()
            look = np.asarray(Image.fromarray(pixels).resize(_GRID, Image.Resampling.BOX), np.int16)
            green = pixels[..., 1].astype(np.float32)
            offer((frame.number, float(ndimage.laplace(green).var()), look))
            if len(best) > 2 * least:
                kept, length = list(best.values()), 2 * length
                best.clear()
                for candidate in kept:
                    offer(candidate)
    except UnreadableClipError as error:
        if not best:
            raise
        warnings.warn(str(error), stacklevel=3)
    return list(best.values())


def _most_unlike(sharpness: np.ndarray, looks: np.ndarray, most: int) -> list[int]:
    """From the sharpest on, each next one is the sharp one that is least like those before."""
    is_sharp = sharpness >= _LEAST_SHARPNESS * np.quantile(sharpness, 0.9)
    novelty, picked = np.where(is_sharp, np.inf, 0), [int(sharpness.argmax())]
    while len(picked) < most:
        changes = np.abs(looks - looks[picked[-1]]).max(axis=-1).reshape(len(looks), -1)
        novelty = np.minimum(novelty, np.sort(changes)[:, -_CHANGED_CELLS:].mean(axis=1))
        if novelty.max() < _LEAST_CHANGE:
            break
        picked.append(int(novelty.argmax()))
    return picked
