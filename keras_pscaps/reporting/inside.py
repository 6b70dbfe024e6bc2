"""The plot of `look_inside`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_pscaps.errors import InputError
from keras_pscaps.explain.inside import Inside
from keras_pscaps.files import PathLike
from keras_pscaps.reporting.drawing import saved_figure

_MOST_OUTPUTS = 12


def save_inside_plot(
    inside: Inside, path: PathLike, example: int = 0, class_names: Sequence[str] | None = None
) -> None:
    """One example's primary capsules, its couplings to the longest output, and its outputs."""
    count, outputs, _ = inside.capsules.shape
    names = [*map(str, range(outputs) if class_names is None else class_names)]
    if len(names) != outputs or not -count <= example < count:
        raise InputError(f"Choose one of the {count} examples, and give {outputs} names or none.")
    lengths = np.linalg.norm(inside.capsules[example], axis=-1)
    shown = np.argsort(-lengths)[:_MOST_OUTPUTS]
    couplings = inside.couplings[example, :, :, shown[0]]
    maps = [_by_position(each, inside.positions) for each in couplings]
    primary = _by_position(np.linalg.norm(inside.primary[example], axis=-1), inside.positions)
    with saved_figure(path, 2.7 * (len(maps) + 2), 3) as figure:
        first, *middle, last = figure.subplots(1, len(maps) + 2)
        _draw(first, primary, "Length of the\nprimary capsules", primary.max())
        for iteration, (axes, values) in enumerate(zip(middle, maps, strict=True), 1):
            _draw(
                axes, values, f"Coupling to {names[shown[0]]}\niteration {iteration}", np.max(maps)
            )
        last.barh(range(len(shown)), lengths[shown], tick_label=[names[i] for i in shown])
        last.set(title="Length of the\noutput capsules", xlim=(0, 1))
        last.invert_yaxis()


def _by_position(values: np.ndarray, positions: tuple[int, ...]) -> np.ndarray:
    """The mean at each position. Axes past the second are averaged too."""
    grid = positions[:2] if math.prod(positions) > 1 else values.shape
    return values.reshape(*grid, -1).mean(axis=-1)


def _draw(axes: Any, values: np.ndarray, title: str, top: float) -> None:
    top = max(top, 1e-6)
    if values.ndim == 1:
        axes.bar(range(len(values)), values)
        axes.set(xlabel="Position", ylim=(0, 1.05 * top))
    else:
        axes.figure.colorbar(axes.imshow(values, vmin=0, vmax=top), ax=axes, shrink=0.7)
        axes.set_axis_off()
    axes.set_title(title)
