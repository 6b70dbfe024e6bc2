"""Pictures of maps and detections. Nothing here runs a model."""

import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_pscaps.data.boxes import sides
from keras_pscaps.files import PathLike, atomic_path
from keras_pscaps.owned import PICTURE_MARK
from keras_pscaps.pixels import black_and_white

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from keras_pscaps.explain.locating import Detection

COLOURS = (
    "#ff6b6b", "#4dabf7", "#69db7c", "#ffd43b", "#da77f2",
    "#ffa94d", "#3bc9db", "#f783ac", "#c0eb75", "#b197fc",
)  # fmt: skip
# Matplotlib's own font lacks Chinese, Japanese and Korean; these serve where they are installed.
FALLBACK_FONTS = (
    "Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Zen Hei", "Microsoft YaHei",
    "Malgun Gothic", "Hiragino Sans", "Arial Unicode MS",
)  # fmt: skip
_CAPTION_CHARACTERS_PER_INCH = 13
_CAPTION_LINE_INCHES = 0.17


@dataclass(frozen=True)
class Panel:
    """One RGB picture in 0..1, with a caption above it and any detections marked on it."""

    picture: np.ndarray
    caption: str = ""
    detections: Sequence["Detection"] = ()


@contextmanager
def new_figure(width: float, height: float) -> Iterator["Figure"]:
    """Yields a figure of that many inches, in which text is never read as maths."""
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.font_manager import get_font_names

    fonts = ["DejaVu Sans", *sorted(set(FALLBACK_FONTS) & set(get_font_names()))]
    style: Any = {"text.parse_math": False, "font.family": fonts, "font.size": 9}
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width, height), layout="constrained")


@contextmanager
def saved_figure(path: PathLike, width: float, height: float) -> Iterator["Figure"]:
    with new_figure(width, height) as figure:
        yield figure
        with atomic_path(path) as draft:
            can_be_marked = draft.suffix.lower() in (".png", ".svg", ".pdf")
            figure.savefig(
                draft, dpi=100, metadata={"Creator": PICTURE_MARK} if can_be_marked else None
            )


def as_rgb(image: np.ndarray) -> np.ndarray:
    shown = image if image.shape[-1] == 3 else image.mean(axis=-1, keepdims=True).repeat(3, -1)
    black, white = black_and_white(image)
    return np.clip((shown - black) / (white - black), 0, 1)


def overlay(image: np.ndarray, heatmap: np.ndarray) -> np.ndarray:
    """Lays a map in 0..1 over an image."""
    import matplotlib

    return 0.45 * as_rgb(image) + 0.55 * matplotlib.colormaps["turbo"](heatmap)[..., :3]


def tint(image: np.ndarray, maps: np.ndarray, detections: Sequence["Detection"]) -> np.ndarray:
    """Colours an image by the class maps (H, W, classes) of its detections."""
    from matplotlib.colors import to_rgb

    picture = 0.8 * as_rgb(image)
    for detection, colour in zip(detections, _colours(detections), strict=True):
        heat = maps[..., detection.label, None]
        opacity = 0.7 * heat / max(float(heat.max()), 1e-12)
        picture = (1 - opacity) * picture + opacity * np.array(to_rgb(colour))
    return picture


def _colours(detections: Sequence["Detection"]) -> list[str]:
    """Each class keeps its colour from picture to picture, unless two in one picture clash."""
    taken: list[str] = []
    for detection in detections:
        turn = [COLOURS[(detection.label + step) % len(COLOURS)] for step in range(len(COLOURS))]
        taken.append(next((colour for colour in turn if colour not in taken), turn[0]))
    return taken


def save_sheet(
    path: PathLike, panels: Sequence[Panel], columns: int, title: str = "", inches: float = 2.6
) -> None:
    """Saves panels in a grid, each `inches` wide."""
    columns = min(columns, len(panels))
    rows = math.ceil(len(panels) / columns)
    captions = [wrapped(panel.caption, inches) for panel in panels]
    lines = max(len(caption.splitlines()) for caption in captions)
    aspect = min(2.0, max(panel.picture.shape[0] / panel.picture.shape[1] for panel in panels))
    height = rows * (inches * aspect + lines * _CAPTION_LINE_INCHES + 0.1) + 0.35 * bool(title)
    with saved_figure(path, columns * inches, height) as figure:
        if title:
            figure.suptitle(title, fontsize=11)
        for index, (panel, caption) in enumerate(zip(panels, captions, strict=True)):
            axes = figure.add_subplot(rows, columns, index + 1)
            axes.imshow(np.clip(panel.picture, 0, 1))
            axes.set_axis_off()
            axes.set_title(caption, fontsize=9, pad=3)
            _mark(axes, panel)


def wrapped(caption: str, inches: float) -> str:
    width = max(8, round(inches * _CAPTION_CHARACTERS_PER_INCH))
    caption = caption.encode("utf-8", "replace").decode()
    return "\n".join(textwrap.fill(line, width, max_lines=2) for line in caption.splitlines())


def mark_boxes(
    axes: Any,
    boxes: np.ndarray,
    colours: Sequence[str],
    texts: Sequence[str] = (),
    font_size: float = 7,
    headroom: float = 0.04,
    **style: Any,
) -> None:
    """A label goes inside a box that has less than `headroom` of the picture above it."""
    from matplotlib.collections import PatchCollection
    from matplotlib.patches import Rectangle

    outlines = [Rectangle(box[:2], *sides(box)) for box in boxes]
    axes.add_collection(PatchCollection(outlines, fc="none", ec=list(colours), lw=1.3, **style))
    # Drawn from the last, so that the best find's label lies on top.
    for box, colour, text in reversed(list(zip(boxes, colours, texts, strict=False))):
        label = axes.text(
            *box[:2],
            wrapped(text, inches=3),
            fontsize=font_size,
            verticalalignment="bottom" if box[1] > headroom * axes.get_ylim()[0] else "top",
            bbox={"facecolor": colour, "edgecolor": "none", "pad": 0.8, "alpha": 0.85},
            clip_on=True,
        )
        label.set_in_layout(False)


def _mark(axes: Any, panel: Panel) -> None:
    for found, colour in zip(panel.detections, _colours(panel.detections), strict=True):
        if found.box and found.point:
            text = f"{found.name}: {found.score:.2f}"
            mark_boxes(
                axes, np.array([found.box]) - 0.5, [colour], [text], font_size=9, headroom=0.12
            )
            axes.plot(*found.point, "o", color=colour, markeredgecolor="black")
