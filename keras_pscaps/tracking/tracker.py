"""`Tracker`: one number and one class for each object, from frame to frame."""

import itertools
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from keras_pscaps.data.boxes import areas, overlaps, sides
from keras_pscaps.detection.detections import Detections
from keras_pscaps.errors import check_positive, import_extra

# A find of this share of the threshold starts no track, but keeps one going.
WEAK_SHARE = 0.6
# Boxes are matched as if this much larger, so that a fast object still overlaps its last box.
_GROWTH, _LEAST_OVERLAP = 2.2, 0.25
_SURE_SIGHTINGS = 3
# However far apart the frames are, a track outlives this many misses.
FORGIVEN_MISSES = 2


class Moment(NamedTuple):
    frame: int
    time: float


@dataclass(eq=False)
class Track:
    """`number` is 0 until the object has been seen often enough to be believed.

    `gone` is the first frame since `last` in which the object was missed.
    """

    key: int
    first: Moment
    last: Moment
    last_sure: float
    number: int = 0
    sure_sightings: int = 0
    misses: int = 0
    gone: Moment | None = None
    votes: dict[int, float] = field(default_factory=lambda: defaultdict(float))

    @property
    def label(self) -> int:
        return max(self.votes, key=self.votes.__getitem__)


class Step(NamedTuple):
    """What one frame brought: the finds that belong to a track, their tracks, and those ended."""

    found: Detections
    tracks: list[Track]
    ended: list[Track]


class Tracker:
    """Gives each object a number that it keeps while it is in view, and through a short loss.

    Args:
        threshold: The score from which a find may start a track. Weaker finds only continue one.
        rate: How many frames a second `update` is given.
        patience: The seconds for which a lost object keeps its number.
    """

    def __init__(self, threshold: float = 0, rate: float = 30, patience: float = 1) -> None:
        check_positive("rate", rate)
        check_positive("patience", patience)
        self._threshold, self._rate, self._patience = threshold, rate, patience
        self._matcher = import_extra("trackforge", "video", "Tracking").OCSORT(
            max_age=max(round(patience * rate), FORGIVEN_MISSES + 1),
            min_hits=1,
            iou_threshold=_LEAST_OVERLAP,
        )
        self._steps, self._keys, self._numbers = (itertools.count(start) for start in (0, 0, 1))
        self._open: dict[int, Track] = {}

    def update(self, found: Detections) -> Detections:
        """The next frame's objects, with their `data["track"]` and their track's class so far."""
        return numbered(*self.step(found)[:2])

    def step(self, found: Detections) -> Step:
        count = next(self._steps)
        now = Moment(
            count if found.frame is None else found.frame,
            count / self._rate if found.time is None else found.time,
        )
        found = self._without_weak_parts(found)
        seen = {}
        for row, identity in self._matches(found):
            if track := self._sighted(identity, found.labels[row], found.scores[row], now):
                seen[row] = track
        ended = []
        for identity, track in list(self._open.items()):
            if track.last != now:
                track.misses, track.gone = track.misses + 1, track.gone or now
            if track.misses > FORGIVEN_MISSES and now.time - track.last.time > self._patience:
                ended.append(self._open.pop(identity))
        found = replace(found[np.array(list(seen), int)], frame=now.frame, time=now.time)
        return Step(found, list(seen.values()), ended)

    def _without_weak_parts(self, found: Detections) -> Detections:
        """A weak find on a sure one is a part of the same object, and could take its number."""
        is_sure = found.scores >= self._threshold
        covered = overlaps(found.boxes, found.boxes[is_sure]).max(axis=1, initial=0)
        return found[is_sure | (covered < areas(found.boxes) / 2)]

    def _matches(self, found: Detections) -> list[tuple[int, int]]:
        grown = _GROWTH * np.maximum(sides(found.boxes), 1)
        boxes = np.hstack([found.points - grown / 2, grown]).tolist()
        # The matcher is told no class, so that a wrong name in one frame breaks no track.
        matches = self._matcher.update([(box, 1.0, 0) for box in boxes])
        return sorted((row, identity) for identity, *_, row in matches if row is not None)

    def _sighted(self, identity: int, label: int, score: float, now: Moment) -> Track | None:
        track = self._open.get(identity)
        if score >= self._threshold:
            if track is None:
                track = self._open[identity] = Track(next(self._keys), now, now, now.time)
            track.sure_sightings, track.last_sure = track.sure_sightings + 1, now.time
            if track.sure_sightings == _SURE_SIGHTINGS:
                track.number = next(self._numbers)
        elif track is None or now.time - track.last_sure > self._patience:
            return None
        track.last, track.misses, track.gone = now, 0, None
        track.votes[int(label)] += float(score)
        return track


def numbered(found: Detections, tracks: list[Track]) -> Detections:
    """The finds whose tracks are believed, each with its track's number and class."""
    numbers = np.array([track.number for track in tracks], int)
    labels = np.array([track.label for track in tracks], int)
    return replace(found, labels=labels).with_data(track=numbers)[numbers > 0]
