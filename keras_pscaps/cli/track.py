"""Follow the objects in a video, and count them at lines and in zones."""

import argparse
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_pscaps.cli.detect import add_search, object_rows
from keras_pscaps.cli.printing import print_json, print_table
from keras_pscaps.errors import InputError
from keras_pscaps.files import atomic_path, csv_text, unused_path

if TYPE_CHECKING:
    from keras_pscaps.tracking.counts import Counts

_TOTALS = ("in", "out", "inside", "most")
_BOX_COLUMNS = (
    "frame",
    "time",
    "track",
    "class",
    "score",
    "x",
    "y",
    "left",
    "top",
    "right",
    "bottom",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="VIDEO", help="a video, a camera's number or a stream's address"
    )
    add_search(parser)
    add = parser.add_argument_group(
        "where to count, in the frame's pixels; each may repeat"
    ).add_argument
    repeated: dict[str, Any] = {"type": float, "action": "append", "default": []}
    add(
        "--line",
        nargs=4,
        metavar=("X0", "Y0", "X1", "Y1"),
        help='count crossings; "in" is upwards for a line drawn left to right',
        **repeated,
    )
    add(
        "--zone",
        nargs="+",
        metavar="X Y",
        help="count what is inside a rectangle (two corners) or a polygon",
        **repeated,
    )
    parser.add_argument(
        "--patience",
        type=float,
        default=1,
        metavar="SECONDS",
        help="how long a lost object keeps its number (1)",
    )
    output = parser.add_argument_group("output")
    form, add = output.add_mutually_exclusive_group(), output.add_argument
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument("--csv", action="store_true", help="print CSV")
    add("--over-time", action="store_true", help="print a row for each change, not the totals")
    add("--draw", metavar="PATH", help="also save the video with its tracks: an .mp4 or a folder")
    add("--plot", metavar="FILE", help="also save a plot of the counts over time")
    add("--boxes", metavar="FILE", help="also save every frame's boxes and numbers as CSV")


def run(args: argparse.Namespace) -> None:
    from keras_pscaps.data.clips.sources import is_video, public_name
    from keras_pscaps.data.clips.writing import check_writable
    from keras_pscaps.detection.crops import output_stem
    from keras_pscaps.interrupts import on_stop_signals, uninterrupted
    from keras_pscaps.tracking.following import track

    draw, plot, boxes = (
        path and Path(path).expanduser() for path in (args.draw, args.plot, args.boxes)
    )
    if draw and not is_video(draw):
        draw = unused_path(draw / f"{output_stem(public_name(args.source))}_tracked.mp4")
    if boxes and (boxes.exists() or boxes in (draw, plot)):
        raise InputError(f"{boxes} is taken, and is never replaced. Give --boxes another name.")
    if boxes:
        check_writable(boxes.parent)
    names = ("every", "patience", "threshold", "scale", "sizes")
    options: dict[str, Any] = {name: getattr(args, name) for name in names} | {
        "draw": draw,
        "plot": plot,
    }
    with on_stop_signals(signal.default_int_handler):
        counts = track(args.model, args.source, lines=args.line, zones=args.zone, **options)
        with uninterrupted():
            _print(counts, args)
            if boxes:
                _save_boxes(counts, boxes)
    for what, path in {"Video": draw, "Plot": plot, "Boxes": boxes}.items():
        if path and path.exists():
            print(f"{what}: {path}", file=sys.stderr)
    if isinstance(counts.fault, InputError):
        if not args.skip_corrupt:
            raise InputError("The video could not be read whole. Accept that with --skip-corrupt.")
    elif counts.fault:
        raise counts.fault


def _print(counts: "Counts", args: argparse.Namespace) -> None:
    if args.json:
        print_json(counts.to_json())
        return
    rows = _change_rows(counts) if args.over_time else total_rows(counts)
    if args.csv:
        print(csv_text(rows), end="")
    else:
        print_table([["(none)" if cell is None else cell for cell in row] for row in rows])


def total_rows(counts: "Counts") -> list[tuple[Any, ...]]:
    rows: list[tuple[Any, ...]] = [("place", "class", *_TOTALS)]
    for border in counts.borders:
        summary = counts.summary(border)
        for name in sorted(summary["in"] | summary["out"]) or [None]:
            totals = (summary[key][name] if key in summary else "" for key in _TOTALS)
            rows.append((border.name, name, *totals))
    return rows


def _change_rows(counts: "Counts") -> list[tuple[Any, ...]]:
    from keras_pscaps.tracking.borders import Line

    lines = {border.name for border in counts.borders if isinstance(border, Line)}
    rows: list[tuple[Any, ...]] = [("frame", "time", "place", "class", *_TOTALS[:3])]
    for events, tally in counts.over_time():
        frame, time, *_ = events[0]
        for place, name in sorted({(event.border, event.name) for event in events}):
            entered, left = tally[place, "in", name], tally[place, "out", name]
            inside = "" if place in lines else entered - left
            rows.append((frame, f"{time:.3f}", place, name, entered, left, inside))
    return rows


def _save_boxes(counts: "Counts", path: Path) -> None:
    with (
        atomic_path(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        file.write(csv_text([_BOX_COLUMNS]))
        for found in counts.frames():
            rows = zip(found.data["track"].tolist(), object_rows(found, 2), strict=True)
            moment = found.frame, f"{found.time:.3f}"
            file.write(csv_text((*moment, track, *row)[: len(_BOX_COLUMNS)] for track, row in rows))
