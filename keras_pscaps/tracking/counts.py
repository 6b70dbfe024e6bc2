"""`Counts`: what a clip's objects did at its lines and zones."""

import itertools
import pickle
import tempfile
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from keras_pscaps.data.boxes import areas
from keras_pscaps.detection.detections import Detections
from keras_pscaps.tracking.borders import Border, Line, Passage, Zone, check_in_view
from keras_pscaps.tracking.tracker import FORGIVEN_MISSES, Moment, Track, Tracker, numbered

VIEW = "view"


class Event(NamedTuple):
    """One object's passing of one border. `direction` is "in" or "out"."""

    frame: int
    time: float
    border: str
    track: int
    name: str
    direction: str


class Tally(Counter[tuple[str, str, str]]):
    """Events by border, direction and class."""

    def add(self, event: Event) -> None:
        self[event.border, event.direction, event.name] += 1

    def of(self, border: str, direction: str) -> Counter[str]:
        return Counter(
            {key[2]: n for key, n in sorted(self.items()) if key[:2] == (border, direction)}
        )

    def inside(self, zone: str) -> Counter[str]:
        return self.of(zone, "in") - self.of(zone, "out")


class Counts:
    """What `track` returns. An object counts as the class that its whole track voted for.

    Attributes:
        events: Every passing of a line, a zone or the edge of the view, in the order of time.
        fault: The error or the `KeyboardInterrupt` that ended the clip early, or None.
    """

    def __init__(self, first: Detections, borders: Sequence[Border], tracker: Tracker) -> None:
        for border in borders:
            check_in_view(border, first.size)
        self.borders = [*borders, Zone(VIEW, (0, 0, *first.size[::-1]))]
        self.file, self._class_names, self._tracker = first.file, first.class_names, tracker
        self.frame_count, self.last = 0, Moment(0, 0)
        self.events: list[Event] = []
        self.fault: BaseException | None = None
        self._tally, self._sure_sightings = Tally(), 0
        self._tracks: dict[int, Track] = {}
        self._passages: dict[Track, list[Passage]] = {}
        # Every frame's boxes wait on disk for their final classes, so that memory stays flat.
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._spool.close)

    def add(self, found: Detections) -> Detections:
        """Takes the next frame's finds, and returns them with their numbers and classes so far."""
        found, tracks, ended = self._tracker.step(found)
        self.frame_count, self.last = (
            self.frame_count + 1,
            Moment(found.frame or 0, found.time or 0),
        )
        points, sizes = found.points.tolist(), np.sqrt(areas(found.boxes)).tolist()
        for track, point, size in zip(tracks, points, sizes, strict=True):
            if track not in self._passages:
                self._passages[track] = [Passage(one, point, self.last) for one in self.borders]
            for passage in self._passages[track]:
                passage.move(point, size, self.last)
        for track in ended:
            self._end(track, track.gone)
        keys = [track.key for track in tracks]
        pickle.dump((replace(found, _image=None, class_names=[]), keys), self._spool)
        return numbered(found, tracks)

    def finish(self) -> None:
        for track in list(self._passages):
            self._end(track, track.gone if track.misses > FORGIVEN_MISSES else None)
        self.events.sort(key=lambda event: (event.frame, event.track))

    def _end(self, track: Track, gone: Moment | None) -> None:
        for passage in self._passages[track]:
            passage.end(gone)
        for event in self._events_of(track):
            self.events.append(event)
            self._tally.add(event)
        self._sure_sightings += track.sure_sightings
        if track.number:
            self._tracks[track.key] = track
        del self._passages[track]

    def _events_of(self, track: Track) -> list[Event]:
        name = self._class_names[track.label]
        return [
            Event(*moment, border.name, track.number, name, "in" if is_inwards else "out")
            for passage in self._passages[track]
            for moment, border, is_inwards in passage.passings
            if track.number
        ]

    def tally(self) -> Tally:
        """The events so far, with those of the objects that are still being followed."""
        tally = Tally(self._tally)
        for event in itertools.chain(*map(self._events_of, self._passages)):
            tally.add(event)
        return tally

    def over_time(self) -> Iterator[tuple[list[Event], Tally]]:
        """The events of each frame that has any, and the running tally after them."""
        tally = Tally()
        for _, group in itertools.groupby(self.events, key=lambda event: event.frame):
            events = list(group)
            for event in events:
                tally.add(event)
            yield events, tally

    def frames(self) -> Iterator[Detections]:
        """Each searched frame's objects, with their `data["track"]` and their final classes."""
        position = 0
        for _ in range(self.frame_count):
            self._spool.seek(position)
            (found, keys), position = pickle.load(self._spool), self._spool.tell()
            rows = np.flatnonzero([key in self._tracks for key in keys])
            found = replace(found[rows], class_names=self._class_names)
            yield numbered(found, [self._tracks[keys[row]] for row in rows])

    @property
    def followed_share(self) -> float:
        """The share of the sure finds that belong to an object which was counted."""
        followed = sum(track.sure_sightings for track in self._tracks.values())
        return followed / self._sure_sightings if self._sure_sightings else 1

    @property
    def lines(self) -> list[dict[str, Any]]:
        """For each line, how many of each class crossed it "in" and "out"."""
        return [self.summary(one) for one in self.borders if isinstance(one, Line)]

    @property
    def zones(self) -> list[dict[str, Any]]:
        """For each zone also those "inside" at the end, the "most" at once, and the "changes"."""
        return [self.summary(one) for one in self.borders[:-1] if isinstance(one, Zone)]

    @property
    def view(self) -> dict[str, Any]:
        """The whole frame as a zone. Its "in" counts every object once."""
        return self.summary(self.borders[-1])

    def summary(self, border: Border) -> dict[str, Any]:
        summary: dict[str, Any] = {way: self._tally.of(border.name, way) for way in ("in", "out")}
        if isinstance(border, Line):
            return summary
        changes, most = [], Counter[str]()
        for events, tally in self.over_time():
            if any(event.border == border.name for event in events):
                inside, (frame, time, *_) = tally.inside(border.name), events[0]
                changes.append({"frame": frame, "time": round(time, 3), "inside": inside})
                most |= inside
        return summary | {
            "inside": self._tally.inside(border.name),
            "most": most,
            "changes": changes,
        }

    def to_json(self) -> dict[str, Any]:
        crossings = defaultdict(list)
        numbers = {one.name: n for n, one in enumerate(self.borders, 1) if isinstance(one, Line)}
        for event in self.events:
            if event.border in numbers:
                crossings[event.track].append(
                    {"line": numbers[event.border], "frame": event.frame, "way": event.direction}
                )
        tracks = [
            {
                "track": track.number,
                "name": self._class_names[track.label],
                "first_frame": track.first.frame,
                "last_frame": track.last.frame,
                "crossings": crossings[track.number],
            }
            for track in sorted(self._tracks.values(), key=lambda track: track.number)
        ]
        clip = {"file": self.file, "frames": self.frame_count, "seconds": round(self.last.time, 3)}
        return clip | {"lines": self.lines, "zones": self.zones, VIEW: self.view, "tracks": tracks}

    def __repr__(self) -> str:
        return f"Counts(frames={self.frame_count}, objects={len(self._tracks)}, lines={self.lines})"
