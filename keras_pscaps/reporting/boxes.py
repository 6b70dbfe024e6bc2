"""Pictures of photos with their objects boxed."""

from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from keras_pscaps.detection.detections import Detections
from keras_pscaps.files import PathLike, atomic_path
from keras_pscaps.owned import PICTURE_MARK
from keras_pscaps.reporting.drawing import COLOURS, FALLBACK_FONTS, new_figure, wrapped

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PICTURE_INCHES = 12
_HEADING_INCHES = 0.5
# A smaller picture has no room for its labels.
_LEAST_SIDE, _MOST_SIDE = 640, 1600
_MOST_NAMED = 300
_MOST_COUNTS = 20
_MOST_CHARACTERS = 40
_FIRST_EAST_ASIAN = "\u2e80"


def show_photo(axes: Any, image: Image.Image, longest_side: int = 1600) -> None:
    """The axes keep the photo's own pixels as their units, however much it is shrunk."""
    shown = image.convert("RGB")
    shown.thumbnail((longest_side, longest_side))
    axes.imshow(np.asarray(shown), extent=(0, image.width, image.height, 0))
    axes.set(xlim=(0, image.width), ylim=(image.height, 0))
    axes.set_axis_off()


def class_colours(labels: np.ndarray) -> list[str]:
    return [COLOURS[label % len(COLOURS)] for label in labels]


def annotated(found: Detections, longest_side: int | None = None) -> Image.Image:
    """With `longest_side`, the photo is scaled first, so that lines and letters stay sharp."""
    picture, boxes = found.image.convert("RGB"), found.boxes
    if longest_side:
        factor = longest_side / max(picture.size)
        width, height = (max(1, round(side * factor)) for side in picture.size)
        picture, boxes = picture.resize((width, height)), boxes * factor
    pen, size, colours = ImageDraw.Draw(picture), text_size(picture), class_colours(found.labels)
    for box, colour in zip(boxes.tolist(), colours, strict=True):
        pen.rectangle(box, outline=colour, width=size // 8 + 1)
    # Drawn from the last, so that the best find's label lies on top.
    for box, colour, text in reversed(list(zip(boxes, colours, _texts(found), strict=False))):
        paste_label(picture, text, colour, box[0], box[1], above=True)
    return picture


def _texts(found: Detections) -> list[str]:
    found = found[:_MOST_NAMED]
    names = [name[:_MOST_CHARACTERS] for name in found.names]
    if "track" in found.data:
        return [f"#{track} {name}" for track, name in zip(found.data["track"], names, strict=True)]
    texts = [f"{name}: {score:.2f}" for name, score in zip(names, found.scores, strict=True)]
    if found.angles is None:
        return texts
    return [f"{text}, {angle:.0f}°" for text, angle in zip(texts, found.angles, strict=True)]


def text_size(picture: Image.Image) -> int:
    return max(11, max(picture.size) // 80)


def paste_label(
    picture: Image.Image, text: str, colour: str, x: float, y: float, above: bool = False
) -> int:
    """Moves the label as far as it must to stay in the picture. Returns its height."""
    label = _label(text, colour, text_size(picture))
    left, top = min(x, picture.width - label.width), y - above * label.height
    picture.paste(label, (round(max(left, 0)), round(max(top, 0))))
    return label.height


@lru_cache(512)
def _label(text: str, colour: str, size: int) -> Image.Image:
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    font = _font(size, max(text, default="") >= _FIRST_EAST_ASIAN)
    label = Image.new("RGB", (round(font.getlength(text)) + 4, round(1.3 * size)), colour)
    ImageDraw.Draw(label).text((2, size), text, "black", font, anchor="ls")
    return label


@cache
def _font(size: int, is_east_asian: bool) -> ImageFont.FreeTypeFont:
    import matplotlib

    path = str(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"))
    if is_east_asian:
        from matplotlib.font_manager import fontManager

        path = next((f.fname for f in fontManager.ttflist if f.name in FALLBACK_FONTS), path)
    return ImageFont.truetype(path, size)


def counts_text(counts: Mapping[str, int]) -> str:
    most = sorted(counts.items(), key=lambda item: -item[1])[:_MOST_COUNTS]
    return ", ".join(f"{name[:_MOST_CHARACTERS]} ×{count}" for name, count in most)


def _heading(found: Detections) -> str:
    return f"{len(found)} object(s): {counts_text(found.counts)}" if found else "No object found"


def legible_side(found: Detections) -> int:
    return max(*found.size, _LEAST_SIDE)


def captioned(found: Detections, most_side: int = _MOST_SIDE) -> Image.Image:
    """The annotated photo at a size for a screen, under a line that counts its objects."""
    picture = annotated(found, min(legible_side(found), most_side))
    heading = _label(_heading(found), "white", text_size(picture))
    sheet = Image.new("RGB", (picture.width, heading.height + picture.height), "white")
    sheet.paste(heading)
    sheet.paste(picture, (0, heading.height))
    return sheet


def save_detections_picture(found: Detections, path: PathLike) -> None:
    mark = PngImagePlugin.PngInfo()
    mark.add_text("Creator", PICTURE_MARK)
    with atomic_path(path) as draft:
        captioned(found).save(draft, "PNG", pnginfo=mark, compress_level=3)


def detections_figure(found: Detections) -> "Figure":
    height, width = (_PICTURE_INCHES * side / max(found.size) for side in found.size)
    with new_figure(max(width, 4), height + _HEADING_INCHES) as figure:
        axes = figure.subplots()
        picture = annotated(found, round(_PICTURE_INCHES * figure.dpi))
        axes.imshow(np.asarray(picture), extent=(0, found.size[1], found.size[0], 0))
        axes.set_axis_off()
        axes.set_title(wrapped(_heading(found), figure.get_figwidth()), fontsize=9)
    return figure
