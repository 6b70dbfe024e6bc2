"""A frame with its tracks, borders and counts, and the plot of the counts over time."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from keras_pscaps.detection.detections import Detections
from keras_pscaps.files import PathLike
from keras_pscaps.reporting.boxes import (
    annotated,
    counts_text,
    legible_side,
    paste_label,
    text_size,
)
from keras_pscaps.reporting.drawing import saved_figure, wrapped
from keras_pscaps.tracking.borders import Border, Line
from keras_pscaps.tracking.counts import VIEW, Counts, Tally

_BORDER_COLOUR = "#ffec3d"
_MOST_CURVES = 10


def drawn_frame(found: Detections, borders: Sequence[Border], tally: Tally) -> Image.Image:
    picture, texts = annotated(found, legible_side(found)), []
    for border in borders:
        if isinstance(border, Line):
            totals = {way: tally.of(border.name, way) for way in ("in", "out")}
        else:
            totals = {"inside": tally.inside(border.name)}
        for what, counts in totals.items():
            classes = f" ({counts_text(counts)})" if counts else ""
            texts.append(f"{border.name} {what}: {counts.total()}{classes}")
        if border.name != VIEW:
            _draw_border(picture, border, max(picture.size) / max(found.size))
    top = 0
    for text in texts:
        top += paste_label(picture, text, "white", 0, top)
    return picture


def _draw_border(picture: Image.Image, border: Border, factor: float) -> None:
    pen, size, points = ImageDraw.Draw(picture), text_size(picture), border.points * factor
    outline = [*map(tuple, points.tolist())]
    pen.line([*outline, outline[0]], _BORDER_COLOUR, size // 8 + 1)
    if isinstance(border, Line):
        middle, arrow = points.mean(axis=0), size * border.inwards
        across = arrow[::-1] * [0.6, -0.6]
        pen.polygon(
            np.ravel([middle + arrow, middle + across, middle - across]).tolist(), _BORDER_COLOUR
        )
        paste_label(picture, border.name, _BORDER_COLOUR, *(middle + size))
    else:
        x, y = points[points[:, 1].argmax()]
        paste_label(picture, border.name, _BORDER_COLOUR, x, y, above=True)


def save_counts_plot(counts: Counts, path: PathLike) -> None:
    """A panel for each line, with its running totals, and for each zone, with what is inside."""
    from matplotlib.ticker import MaxNLocator

    colours: dict[str, str] = {}
    with saved_figure(path, 9, 2.6 * len(counts.borders)) as figure:
        panels = figure.subplots(len(counts.borders), sharex=True, squeeze=False)[:, 0]
        for axes, border in zip(panels, counts.borders, strict=True):
            curves = _curves(counts, border)
            for (name, way), (times, values) in curves.items():
                colour = colours.setdefault(name, f"C{len(colours)}")
                axes.step(times, values, where="post", c=colour, ls="--" if way == "out" else "-")
            is_line = isinstance(border, Line)
            what = "crossings so far, in (solid) and out (dashed)" if is_line else "objects inside"
            axes.set(title=f"{border.name.capitalize()}: {what}", ylim=(0, None))
            axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
            axes.grid(alpha=0.3)
            handles = dict(zip((name for name, _ in curves), axes.lines, strict=True))
            names = [wrapped(name, inches=2) for name in handles]
            axes.legend(
                handles.values(),
                names,
                loc="upper left",
                bbox_to_anchor=(1, 1),
                frameon=False,
                fontsize=8,
            )
        panels[-1].set_xlabel("Seconds")


def _curves(counts: Counts, border: Border) -> dict[tuple[str, str], np.ndarray]:
    """Times and values for each class and direction. Many classes are summed into one curve."""
    events = [event for event in counts.events if event.border == border.name]
    is_summed = len({event.name for event in events}) > _MOST_CURVES
    steps: dict[tuple[str, str], list[tuple[float, int]]] = defaultdict(lambda: [(0.0, 0)])
    for event in events:
        name = "all classes" if is_summed else event.name
        if isinstance(border, Line):
            steps[name, event.direction].append((event.time, 1))
        else:
            steps[name, "in"].append((event.time, 1 if event.direction == "in" else -1))
    curves = {}
    # "out" comes first, so that the legend shows each class's last curve, which is solid.
    for key in sorted(steps, key=lambda key: (key[0], key[1] == "in")):
        times, changes = np.transpose([*steps[key], (counts.last.time, 0)])
        is_last_of_its_frame = np.append(np.diff(times) > 0, True)
        curves[key] = np.stack([times, changes.cumsum()])[:, is_last_of_its_frame]
    return curves
