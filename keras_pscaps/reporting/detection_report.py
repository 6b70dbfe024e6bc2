"""A detector's `report.html`."""

import math
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from keras_pscaps.evaluation.detection import Scorecard
from keras_pscaps.evaluation.matching import RECALLS
from keras_pscaps.models.info import model_info
from keras_pscaps.reporting.boxes import class_colours, show_photo
from keras_pscaps.reporting.drawing import COLOURS, mark_boxes, saved_figure, wrapped
from keras_pscaps.reporting.pages import embed, embed_drawn
from keras_pscaps.reporting.report import confusion_table, write_run_page
from keras_pscaps.scenes.batches import SceneBatches

if TYPE_CHECKING:
    from keras_pscaps.training.run_folder import RunFolder

_SCENE_ROWS, _SCENE_COLUMNS = 3, 6
_WORST_PHOTOS = 6
_MOST_CURVES = 20
_RIGHT, _MISSED, _FALSE = "#69db7c", "#ffd43b", "#ff6b6b"


def write_detection_report(
    folder: "RunFolder",
    model: keras.Model,
    metrics: dict[str, Any],
    batches: SceneBatches,
    card: Scorecard | None,
) -> None:
    info, threshold = model_info(model), metrics["threshold"]
    scored: dict[str, Any] = {}
    if card:
        names = [*info["class_names"], "(nothing)"]
        counts = {
            (truth % len(names), found % len(names)): count
            for (truth, found), count in card.confusions(threshold).items()
        }
        scored = {
            "precision_curves": embed_drawn(partial(_save_precision_curves, card)),
            "confusion": confusion_table(counts, names),
            "worst": _worst_photos(card, threshold),
        }
    write_run_page(
        folder,
        model,
        metrics,
        "detector.html",
        "Detector",
        scenes=embed_drawn(partial(_save_scenes, batches, info["class_names"]), ".jpg"),
        cut_outs=folder.cut_out_sheet.exists() and embed(folder.cut_out_sheet),
        found_boxes=folder.found_sheet.exists() and embed(folder.found_sheet),
        **scored,
    )


def _save_scenes(batches: SceneBatches, names: list[str], path: Path) -> None:
    with saved_figure(path, 2 * _SCENE_COLUMNS, 2 * _SCENE_ROWS) as figure:
        for index, axes in enumerate(figure.subplots(_SCENE_ROWS, _SCENE_COLUMNS).flat):
            scene = batches.scene(0, index)
            boxes, labels = scene.boxes[scene.labels >= 0], scene.labels[scene.labels >= 0]
            show_photo(axes, scene.image.convert("L" if batches.shape[2] == 1 else "RGB"))
            mark_boxes(axes, boxes, class_colours(labels), [names[i] for i in labels], font_size=6)


def _save_precision_curves(card: Scorecard, path: Path) -> None:
    labels = np.flatnonzero(card.objects).tolist()
    curves = {label: card.ranking(label).precisions() for label in labels}
    weakest = sorted(curves, key=lambda label: curves[label].mean())[:_MOST_CURVES]
    with saved_figure(path, 9, 4.4) as figure:
        axes = figure.subplots()
        for turn, label in enumerate(weakest):
            style = "-" if turn < len(COLOURS) else "--"
            axes.plot(RECALLS, curves[label], style, color=COLOURS[turn % len(COLOURS)])
        axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1.01), ylim=(0, 1.02))
        axes.grid(alpha=0.3)
        texts = [f"{wrapped(card.class_names[i], 3)} ({curves[i].mean():.1%})" for i in weakest]
        figure.legend(axes.lines, texts, loc="outside right upper", frameon=False, fontsize=8)


def _worst_photos(card: Scorecard, threshold: float) -> list[dict[str, Any]]:
    mistakes = [card.mistakes(index, threshold) for index in range(len(card.photos))]
    totals = np.array([len(missed) + len(false) for missed, false in mistakes])
    return [
        {
            "file": Path(card.photos[index].file).name,
            "missed": len(mistakes[index][0]),
            "false": len(mistakes[index][1]),
            "picture": embed_drawn(partial(_save_mistakes, card, index, threshold), ".jpg"),
        }
        for index in np.argsort(-totals, kind="stable")[:_WORST_PHOTOS]
        if totals[index]
    ]


def _save_mistakes(card: Scorecard, index: int, threshold: float, path: Path) -> None:
    photo, every = card.photos[index], card.found[index]
    found, (missed, false) = every[every.scores >= threshold], card.mistakes(index, threshold)
    height, width = (7 * side / math.sqrt(math.prod(photo.size)) for side in photo.size)
    with saved_figure(path, min(width, 12), min(height, 12)) as figure:
        axes, right = figure.subplots(), np.delete(found.boxes, false, axis=0)
        show_photo(axes, found.image)
        mark_boxes(axes, right, [_RIGHT] * len(right))
        # A missed object's name goes under its box, clear of that of a false find in its place.
        mark_boxes(axes, photo.boxes[missed], [_MISSED] * len(missed), linestyle="--")
        names = [card.class_names[label] for label in photo.labels[missed]]
        mark_boxes(axes, photo.boxes[missed][:, [0, 3, 0, 3]], [_MISSED] * len(missed), names, 9)
        mark_boxes(axes, found.boxes[false], [_FALSE] * len(false), found[false].names, 9)
