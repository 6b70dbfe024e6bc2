import csv
import io
import json
import signal
import sys
import threading
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from footage import at_call, network_camera, save_clip, squares, use_square_detector
from PIL import Image

import keras_pscaps as kp
from keras_pscaps.data.clips.reading import Clip
from keras_pscaps.detection.detections import Detections
from keras_pscaps.tracking.borders import Line, Zone
from keras_pscaps.tracking.counts import Counts
from keras_pscaps.tracking.tracker import Tracker

UPRIGHT = Line("line", (200, 0, 200, 300))


def finds(*objects):
    """Each is an x, a y, and optionally a label and a score."""
    rows = np.array([(*one, *(0, 0.9)[len(one) - 2 :]) for one in objects], float).reshape(-1, 4)
    boxes = np.hstack([rows[:, :2] - 20, rows[:, :2] + 20])
    return Detections(rows[:, 2].astype(int), rows[:, 3], boxes, ["nut", "bolt"], (400, 400))


def counted(frames, *borders):
    counts = Counts(finds(), borders, Tracker(threshold=0.5))
    for objects in frames:
        counts.add(finds(*objects))
    counts.finish()
    return counts


def crossings(xs, y=100, line=UPRIGHT):
    (line,) = counted([[(x, y)] for x in xs], line).lines
    return line["in"].total(), line["out"].total()


def test_a_line_counts_each_direction():
    there = range(100, 300, 8)
    assert crossings(there) == (1, 0)
    assert crossings(there[::-1]) == (0, 1)
    assert crossings([*there, *there[::-1], *there]) == (2, 1)
    assert crossings(there, line=Line("reversed", (200, 300, 200, 0))) == (0, 1)
    assert crossings(there, y=350) == (0, 0)
    rising = [[(100, y)] for y in there[::-1]]
    assert counted(rising, Line("level", (0, 200, 400, 200))).lines == [
        {"in": {"nut": 1}, "out": {}}
    ]


def test_an_object_that_trembles_on_a_line_counts_once_and_only_if_it_passes():
    trembling = [197, 203] * 30
    assert crossings(trembling) == (0, 0)
    assert crossings([*range(100, 197, 8), *[202] * 10, *range(197, 100, -8)]) == (1, 1)
    assert crossings([*range(100, 197, 8), *trembling, *range(203, 300, 8)]) == (1, 0)
    assert crossings([*range(100, 197, 8), *trembling, *range(197, 100, -8)]) == (0, 0)


def test_a_number_outlasts_a_short_loss_and_no_long_one():
    hidden_at_the_line = [[(x, 100)] * (not 170 < x < 230) for x in range(100, 300, 4)]
    counts = counted(hidden_at_the_line, UPRIGHT)
    assert counts.lines == [{"in": {"nut": 1}, "out": {}}]
    assert [change["inside"] for change in counts.view["changes"]] == [{"nut": 1}]
    still = [[(100, 100)]] * 5
    assert counted(still + [[]] * 40 + still).view["in"] == {"nut": 2}


def test_the_class_is_settled_over_the_whole_track():
    counts = counted([[(x, 100, x < 230)] for x in range(180, 380, 5)], UPRIGHT)
    assert counts.lines[0]["in"] == {"nut": 1}
    assert {(*one.names, *one.data["track"]) for one in counts.frames()} == {("nut", 1)}


def test_weak_and_brief_finds_are_no_objects_but_a_weak_one_continues_a_track():
    fading = [[(x, 100, 0, 0.9 if x < 150 else 0.4), (50, 300, 0, 0.4)] for x in range(100, 260, 8)]
    fading[4].append((350, 350))
    counts = counted(fading, UPRIGHT)
    assert counts.view["in"] == counts.lines[0]["in"] == {"nut": 1}


def test_a_zone_knows_what_is_inside_at_each_moment():
    frames = [[(x, 100), *[(150, 180, 1)] * (x < 130)] for x in range(5, 400, 10)] + [[]] * 5
    box, triangle = Zone("a", (200, 200, 100, 50)), Zone("b", [(0, 0), (400, 0), (0, 400)])
    first, second = counted(frames, box, triangle).zones
    assert [(change["frame"], change["inside"]) for change in first["changes"]] == [
        (0, {"bolt": 1}), (10, {"bolt": 1, "nut": 1}), (13, {"nut": 1}), (20, {}),
    ]  # fmt: skip
    assert first["most"] == first["in"] == first["out"] == {"bolt": 1, "nut": 1}
    assert second["changes"][-1] == {"frame": 30, "time": 1.0, "inside": {}}


def test_a_belt_of_touching_objects_that_stops_and_goes_back_is_counted_within_two_percent():
    rng = np.random.default_rng(0)
    starts = -np.cumsum(40 + rng.choice([0, 0, 25], (5, 40)), axis=1).ravel()
    lanes, labels = np.repeat(np.arange(5) * 50 + 50, 40), rng.integers(2, size=200)
    places = starts + np.cumsum(([7] * 50 + [0] * 10 + [-5] * 12) * 9)[:, None]
    frames = []
    for xs in places:
        seen = np.flatnonzero((xs > 0) & (xs < 400) & (rng.random(200) > 0.1))
        points = np.stack([xs, lanes], axis=1)[seen] + rng.normal(0, 1, (len(seen), 2))
        guesses = labels[seen] ^ (rng.random(len(seen)) < 0.2)
        frames.append(np.column_stack([points, guesses, rng.uniform(0.4, 1, len(seen))]))
    (line,) = counted(frames, UPRIGHT).lines
    assert (places[-1] > 220).all()
    net = line["in"] - line["out"]
    assert abs(np.array([net["nut"], net["bolt"]]) - np.bincount(labels)).sum() <= 4
    # A few come back exactly to the line and go on again, which is no crossing.
    true_in = (np.diff((places >= 200).astype(int), axis=0) > 0).sum()
    assert line["in"].total() == pytest.approx(true_in, rel=0.02)


def test_a_tracker_numbers_any_frames():
    tracker = kp.Tracker()
    results = [tracker.update(finds((300 - x, 200, 1), (x, 100))[:: x % 2 or -1]) for x in range(5)]
    assert [len(found) for found in results] == [0, 0, 2, 2, 2]
    numbers = [dict(zip(found.names, found.data["track"], strict=True)) for found in results[2:]]
    assert numbers[0] == numbers[1] == numbers[2]
    assert sorted(numbers[0].values()) == [1, 2]


# A red square goes right and is blue at first, and a green one goes left.
PASSING = [
    squares(("red" if x > 25 else "blue", x, 16), ("green", 96 - x, 48)) for x in range(9, 90, 3)
]
TRACK = ("track", "--model", "squares", "belt.mp4", "--line", 48, 0, 48, 64)


@pytest.fixture
def belt(monkeypatch):
    use_square_detector(monkeypatch)
    return save_clip(Path("belt.mp4"), PASSING)


def test_track_prints_and_saves_its_results(belt, cli):
    saves = ("--draw", "drawn", "--plot", "counts.png", "--boxes", "boxes.csv")
    status, printed, _ = cli(*TRACK, "--zone", 0, 0, 40, 64, "--json", *saves)
    result = json.loads(printed)
    assert (status, result["frames"]) == (0, 27)
    assert result["lines"] == [{"in": {"red": 1}, "out": {"green": 1}}]
    assert result["zones"][0]["inside"] == {"green": 1}
    rows = list(csv.DictReader(io.StringIO(Path("boxes.csv").read_text())))
    assert Counter((row["track"], row["class"]) for row in rows) == {
        (str(one["track"]), one["name"]): 27 for one in result["tracks"]
    }
    assert len(list(Clip("drawn/belt_tracked.mp4"))) == 27
    assert Image.open("counts.png").height == 3 * 260


def test_the_table_has_totals_or_changes(belt, cli):
    assert cli(*TRACK, "--csv", "--every", 2)[1].splitlines() == [
        "place,class,in,out,inside,most",
        "line 1,green,0,1,,",
        "line 1,red,1,0,,",
        "view,green,1,0,1,1",
        "view,red,1,0,1,1",
    ]
    last = cli(*TRACK, "--over-time")[1].splitlines()[-1]
    assert last.split() == ["14", "0.560", "line", "1", "red", "1", "0"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_leaves_the_counts_so_far(belt, cli, monkeypatch, number):
    use_square_detector(monkeypatch, at_call(20, lambda: signal.raise_signal(number)))
    status, printed, messages = cli(*TRACK, "--json", "--draw", "drawn.mp4")
    assert (status, json.loads(printed)["lines"][0]["in"]) == (130, {"red": 1})
    assert "20 frame(s)" in messages
    assert len(list(Clip("drawn.mp4"))) == 20


def test_a_file_that_is_cut_short_is_counted_as_far_as_it_goes(belt, cli):
    save_clip(belt, PASSING, movflags="faststart")
    belt.write_bytes(belt.read_bytes()[:-150])
    status, printed, messages = cli(*TRACK, "--json", "--draw", "drawn.mp4")
    result = json.loads(printed)
    assert (status, result["lines"][0]["in"], "cut short" in messages) == (1, {"red": 1}, True)
    assert len(list(Clip("drawn.mp4"))) == result["frames"] < 27
    assert cli(*TRACK, "--skip-corrupt")[0] == 0


def test_a_stream_is_counted_and_drawn_as_it_goes(monkeypatch):
    searched = threading.Semaphore(0)
    use_square_detector(monkeypatch, searched.release)
    # In step with the detector once FFmpeg has seen enough to open it, so that none is dropped.
    lead_in = [squares()] * 100
    with network_camera(
        lead_in + PASSING, lambda n: n < 100 or searched.acquire(timeout=5)
    ) as address:
        counts = kp.track("squares", address, lines=[(48, 0, 48, 64)], draw="live.mp4")
    assert counts.lines == [{"in": {"red": 1}, "out": {"green": 1}}]
    assert len(list(Clip("live.mp4"))) == counts.frame_count


def test_objects_too_fast_to_follow_are_warned_of(belt):
    save_clip(belt, [squares(("red", 10 + 37 * n % 80, 10 + 44 * (n // 2 % 2))) for n in range(4)])
    with pytest.warns(UserWarning, match="could be followed"):
        kp.track("squares", belt)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--line 5 5 5 5", "two different points"),
        ("--line 0 nan 5 5", "pairs of x and y"),
        ("--line 0 500 96 500", "96 wide and 64 high"),
        ("--line 0 0.5 1 0.5", "in pixels"),
        ("--zone 1 2 3", "pairs of x and y"),
        ("--zone 0 0 5 5 9 9", "an area"),
        ("--every 0", "at least 1"),
        ("--patience 0", "above zero"),
        ("--draw belt.mp4", "never replaced"),
        ("--draw drawn.avi", ".mp4"),
        ("--draw belt.mp4/drawn", "is a file"),
        ("--plot counts.txt", ".png"),
        ("--boxes belt.mp4", "never replaced"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(belt, cli, arguments, cause):
    status, printed, messages = cli(*TRACK, *arguments.split())
    assert (status, printed, cause in messages) == (1, "", True), messages
    assert list(Path().iterdir()) == [belt]


@pytest.mark.parametrize("module", ["av", "trackforge"])
def test_a_missing_extra_gets_one_line(belt, cli, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    status, _, messages = cli(*TRACK)
    assert (status, messages.count("\n"), "[video]" in messages) == (1, 1, True)
