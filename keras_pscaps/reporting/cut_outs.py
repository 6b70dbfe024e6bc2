"""The sheet of every cut-out of a run."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from keras_pscaps.reporting.drawing import saved_figure, wrapped

_CELL, _COLUMNS, _DOTS_AN_INCH = 72, 18, 100
_TITLE_INCHES = 0.3
_GROUND, _DOUBTFUL_GROUND = "#63c5c9", "#f5a3a3"
_MOST_ROWS = 300


def save_cut_out_sheet(groups: Mapping[tuple[str, bool], Sequence[np.ndarray]], path: Path) -> None:
    """`groups` has RGBA pictures by their class's name and by whether they are doubtful."""
    shown = sorted(groups.items(), key=lambda item: not item[0][1])[:_MOST_ROWS]
    strips = [_strip(own, _DOUBTFUL_GROUND if doubt else _GROUND) for (_, doubt), own in shown]
    heights = [strip.height / _DOTS_AN_INCH + _TITLE_INCHES for strip in strips]
    width, total = _CELL * _COLUMNS / _DOTS_AN_INCH, sum(heights) + 0.1
    with saved_figure(path, width, total) as figure:
        figure.set_layout_engine("none")
        for ((name, doubt), own), strip, end in zip(shown, strips, np.cumsum(heights), strict=True):
            axes = figure.add_axes((0, 1 - end / total, 1, strip.height / _DOTS_AN_INCH / total))
            axes.imshow(strip)
            axes.set_axis_off()
            title = f" {name}: {len(own)} {'doubtful, and left out' if doubt else 'cut-out(s)'}"
            axes.set_title(wrapped(title, width), fontsize=11, loc="left", pad=3)


def _strip(cut_outs: Sequence[np.ndarray], ground: str) -> Image.Image:
    size = _CELL * _COLUMNS, _CELL * math.ceil(len(cut_outs) / _COLUMNS)
    strip = Image.new("RGB", size, ground)
    for place, pixels in enumerate(cut_outs):
        small = ImageOps.pad(Image.fromarray(pixels), (_CELL - 6,) * 2)
        strip.paste(small, (place % _COLUMNS * _CELL + 3, place // _COLUMNS * _CELL + 3), small)
    return strip
