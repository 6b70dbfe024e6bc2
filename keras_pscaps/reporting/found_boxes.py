"""The boxes that were found in photos that came without any: a sheet, and a file to correct."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_pscaps.data.store import cache_folder
from keras_pscaps.detection.detections import Detections
from keras_pscaps.detection.writers import coco_content
from keras_pscaps.files import PathLike
from keras_pscaps.reporting.boxes import show_photo
from keras_pscaps.reporting.drawing import mark_boxes, saved_figure, wrapped

_COLUMNS = 6
_MOST_DOUBTFUL, _MOST_SHOWN = 36, 60
_INCHES, _TITLE_INCHES = 2.6, 0.4
# Room for a name and a file of two lines each.
_CAPTION_INCHES = 0.65
_KEPT, _DOUBTFUL = "#2f9e44", "#e03131"


def found_boxes_content(
    found: Sequence[Detections], splits: Sequence[str], folders: Sequence[PathLike]
) -> dict[str, Any]:
    """COCO JSON that names each photo from the first of `folders` that holds it, as CVAT would.

    In a run's folder, the reader finds the photos through `config.json`.
    """
    homes = [Path(os.path.abspath(folder)) for folder in (*folders, cache_folder())]
    homes = [home.parent if home.is_file() else home for home in homes]

    def name(file: Path) -> str:
        home = next((home for home in homes if file.is_relative_to(home)), None)
        return (file.relative_to(home) if home else file).as_posix()

    names = [name(Path(os.path.abspath(finds.file or ""))) for finds in found]
    content = coco_content(dict(zip(names, found, strict=True)))
    split_of = dict(zip(names, splits, strict=True))
    for image in content["images"]:
        image["split"] = split_of[image["file_name"]]
    return content


def save_found_boxes(found: Sequence[Detections], doubts: np.ndarray, path: Path) -> None:
    """The doubtful boxes first, and then an even choice of the rest, from the least clear."""
    order = np.argsort([finds.scores[0] for finds in found], kind="stable")
    rows, kept = order[doubts[order]][:_MOST_DOUBTFUL].tolist(), order[~doubts[order]]
    room = min(len(kept), _MOST_SHOWN - len(rows))
    rows += kept[np.linspace(0, len(kept) - 1, room).round().astype(int)].tolist()
    lines = math.ceil(len(rows) / _COLUMNS)
    aspect = np.clip(np.median([finds.size[0] / finds.size[1] for finds in found]), 0.5, 1)
    pitch = aspect * _INCHES + _CAPTION_INCHES
    height = lines * pitch + _TITLE_INCHES
    with saved_figure(path, _COLUMNS * _INCHES, height) as figure:
        # Fitting so many panels automatically would take longer than drawing them.
        figure.set_layout_engine("none")
        figure.suptitle(
            f"Model-labelled boxes of {len(rows)} of the {len(found)} photos. "
            f"{doubts.sum()} are doubtful (red), and are left out of training.",
            y=1 - 0.1 / height,
            fontsize=12,
        )
        for place, row in enumerate(rows):
            line, column = divmod(place, _COLUMNS)
            corner = (column + 0.02) / _COLUMNS, ((lines - 1 - line) * pitch + 0.05) / height
            axes = figure.add_axes((*corner, 0.96 / _COLUMNS, aspect * _INCHES / height))
            finds, colour = found[row], _DOUBTFUL if doubts[row] else _KEPT
            show_photo(axes, finds.image, longest_side=400)
            mark_boxes(axes, finds.boxes, [_DOUBTFUL if doubts[row] else "#40ff40"])
            caption = (
                f"{finds.names[0]}, clarity {finds.scores[0]:.2f}\n{Path(finds.file or '').name}"
            )
            axes.set_title(wrapped(caption, _INCHES), fontsize=8, color=colour, pad=2)
