"""A sheet of a data set as it was read, on which a wrong box or label shows at a glance."""

import math
from pathlib import Path

from keras_pscaps.data.box_data import BoxData, Photo
from keras_pscaps.data.decode import open_image
from keras_pscaps.data.image_data import ImageData
from keras_pscaps.data.split import evenly_spread, first_of_each_class
from keras_pscaps.reporting.boxes import class_colours, show_photo
from keras_pscaps.reporting.drawing import (
    Panel,
    as_rgb,
    mark_boxes,
    save_sheet,
    saved_figure,
    wrapped,
)

_MOST_PHOTOS, _MOST_CHANGED, _COLUMNS, _INCHES = 16, 4, 4, 4.0
_MOST_NAMED = 30
_MOST_IMAGES, _IMAGE_COLUMNS = 60, 10


def save_data_sheet(data: BoxData | ImageData, path: Path) -> None:
    if isinstance(data, BoxData):
        _save_boxes(data, path)
        return
    name, split = next(iter(data.splits.items()))
    images, labels = split.select(first_of_each_class(split.labels, _MOST_IMAGES)).arrays()
    panels = [Panel(as_rgb(images[r]), data.class_names[labels[r]]) for r in labels.argsort()]
    title = f"{len(panels)} of {len(split):,} ({name})"
    save_sheet(path, panels, _IMAGE_COLUMNS, title, inches=1.5)


def _chosen(data: BoxData) -> list[tuple[str, Photo]]:
    """First some photos that the account remarks on, and then an even choice from each split."""
    remarks = data.account.remarks.values() if data.account else ()
    remarked = {str(item) for items in remarks for item in items}
    every = [(name, photo) for name, own in data.splits.items() for photo in own]
    chosen = evenly_spread([pair for pair in every if pair[1].file in remarked], _MOST_CHANGED)
    room = (_MOST_PHOTOS - len(chosen)) // len(data.splits)
    for name in data.splits:
        chosen += evenly_spread([p for p in every if p[0] == name and p not in chosen], room)
    return chosen


def _save_boxes(data: BoxData, path: Path) -> None:
    chosen = _chosen(data)
    columns, lines = min(_COLUMNS, len(chosen)), math.ceil(len(chosen) / _COLUMNS)
    aspect = min(1.4, max(photo.size[0] / photo.size[1] for _, photo in chosen))
    with saved_figure(path, columns * _INCHES, lines * (aspect * _INCHES + 0.3) + 0.4) as figure:
        figure.suptitle(f"{len(chosen)} of {sum(map(len, data.splits.values())):,} photos")
        for place, (split, photo) in enumerate(chosen, 1):
            axes = figure.add_subplot(lines, columns, place)
            show_photo(axes, open_image(photo.file), longest_side=600)
            names = [data.class_names[label] for label in photo.labels[:_MOST_NAMED]]
            mark_boxes(axes, photo.boxes, class_colours(photo.labels), names)
            caption = f"{Path(photo.file).name} ({split}, {len(photo.labels)} objects)"
            axes.set_title(wrapped(caption, _INCHES), fontsize=8, pad=2)
