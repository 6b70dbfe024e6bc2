"""One run's `report.html`."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
from PIL import Image

from keras_pscaps.data.split import Split
from keras_pscaps.evaluation.classification import score_gap
from keras_pscaps.models.info import model_info
from keras_pscaps.reporting.drawing import as_rgb
from keras_pscaps.reporting.pages import embed, embed_drawn, save_curves, write_page
from keras_pscaps.reporting.sheets import heatmap_name, top_classes, true_classes
from keras_pscaps.training.run_folder import RunFolder

_WORST_PAIRS = 12
_MOST_SHEETS = 12
_MOST_CLASSES_IN_MATRIX = 40

Scored = tuple[Split, np.ndarray]


def write_run_report(
    folder: RunFolder,
    model: keras.Model,
    metrics: dict[str, Any],
    singles: Scored,
    pairs: Scored | None,
) -> None:
    info, header = model_info(model), folder.read_header()
    sheets = sorted(folder.heatmaps.glob("epoch_*.png"), key=lambda path: (len(path.name), path))
    kept = np.unique(np.linspace(0, len(sheets) - 1, min(len(sheets), _MOST_SHEETS)).round())
    write_page(
        folder.report,
        "run.html",
        title=f"Training run: {folder.path.absolute().name}",
        info=info,
        header=header,
        metrics=metrics,
        curves=embed_drawn(partial(save_curves, {"run": [folder.read_history()]})),
        confusion=_confusion(singles[0].labels, singles[1].argmax(axis=1), info["class_names"]),
        worst=_worst_pairs(*pairs, info["class_names"]) if pairs else [],
        heatmap_name=heatmap_name(model),
        sheets=[
            (sheets[int(i)].stem.split("_")[1].lstrip("0"), embed(sheets[int(i)])) for i in kept
        ],
    )


def _confusion(truth: np.ndarray, guesses: np.ndarray, names: list[str]) -> dict[str, Any]:
    """Counts among the classes, or among the most confused ones if there are too many to show."""
    counts = Counter(zip(truth.tolist(), guesses.tolist(), strict=True))
    totals = np.bincount(truth, minlength=len(names))
    wrong = truth != guesses
    errors = np.bincount(np.concatenate([truth[wrong], guesses[wrong]]), minlength=len(names))
    shown = np.sort(np.argsort(-errors, kind="stable")[:_MOST_CLASSES_IN_MATRIX]).tolist()
    return {
        "names": [names[i] for i in shown],
        "rows": [[(counts[i, j], counts[i, j] / max(1, totals[i])) for j in shown] for i in shown],
    }


def _worst_pairs(pairs: Split, scores: np.ndarray, names: list[str]) -> list[dict[str, str]]:
    weakest, rival = score_gap(scores, pairs.labels)
    # With two classes there is no rival, and the weaker score alone ranks the pairs.
    rows = np.argsort(weakest - np.maximum(rival, 0))[:_WORST_PAIRS]
    return [
        {
            "picture": embed_drawn(partial(_save_image, image)),
            "truth": ", ".join(true_classes(pairs.labels[row], names)),
            "top": top_classes(scores[row], names, 3),
        }
        for row, image in zip(rows, pairs.images[rows], strict=True)
    ]


def _save_image(image: np.ndarray, path: Path) -> None:
    Image.fromarray(np.rint(255 * as_rgb(image)).astype(np.uint8)).save(path)
