"""Ready-made sheets: run a model, then draw."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from keras_pscaps.explain.dimensions import OFFSETS, vary_dimensions
from keras_pscaps.explain.explainer import has_couplings, has_windows
from keras_pscaps.explain.maps import first_layer_map, map_runner
from keras_pscaps.files import PathLike
from keras_pscaps.inference import model_images
from keras_pscaps.layers import Capsule
from keras_pscaps.models.info import info_or_defaults
from keras_pscaps.models.tracing import inner_layers
from keras_pscaps.reporting.drawing import Panel, as_rgb, overlay, save_sheet, saved_figure


def heatmap_name(model: keras.Model) -> str:
    if has_windows(model):
        return "Window scores"
    return "ProbAM" if has_couplings(model) else "Grad-CAM"


def top_classes(scores: np.ndarray, names: list[str], count: int) -> str:
    return ", ".join(f"{names[i]} ({scores[i]:.2f})" for i in np.argsort(-scores)[:count])


def true_classes(label: np.ndarray, names: list[str]) -> list[str]:
    """The names in an integer or multi-hot label."""
    return [names[int(i)] for i in (label.ravel() if label.size == 1 else np.flatnonzero(label))]


def save_comparison_sheet(
    models: Mapping[str, keras.Model], images: Any, path: PathLike, objects: int = 2
) -> None:
    """The paper's picture: a row an image, with the first-layer map and each model's heatmap.

    Under uniform routing ProbAM is flat, so such a model shows Grad-CAM.
    """
    save_sheet(path, comparison_panels(models, images, objects), len(models) + 2, inches=2.0)


def comparison_panels(
    models: Mapping[str, keras.Model], images: Any, objects: int = 2
) -> list[Panel]:
    first = next(iter(models.values()))
    images = model_images(first, images)
    stem_maps = first_layer_map(first, images)
    columns = [
        [Panel(as_rgb(image), "Image") for image in images],
        [Panel(overlay(*pair), "First layer") for pair in zip(images, stem_maps, strict=True)],
    ]
    for title, model in models.items():
        routings = {
            each.algorithm.name for each in inner_layers(model) if isinstance(each, Capsule)
        }
        unrouted = routings == {"uniform"} and has_couplings(model)
        found = map_runner(model, "heatmap", grad_cam=unrouted)(images)
        names = info_or_defaults(model)["class_names"]
        heading = f"{title}, {'Grad-CAM' if unrouted else heatmap_name(model)}\n"
        columns.append(
            [
                Panel(overlay(image, heatmap), heading + top_classes(scores, names, objects))
                for image, heatmap, scores in zip(
                    images, found["heatmap"], found["scores"], strict=True
                )
            ]
        )
    return [panel for row in zip(*columns, strict=True) for panel in row]


def save_dimension_sheet(model: keras.Model, image: Any, path: PathLike) -> None:
    """What the decoder draws as each dimension of the image's top capsule is varied."""
    drawn = vary_dimensions(model, image)
    dimensions, offsets, height, width, channels = drawn.shape
    mosaic = drawn.transpose(0, 2, 1, 3, 4).reshape(dimensions * height, offsets * width, channels)
    with saved_figure(path, 7, 0.6 + 0.58 * dimensions * height / width) as figure:
        axes = figure.add_subplot(xlabel="Added to that dimension", ylabel="Capsule dimension")
        axes.imshow(as_rgb(mosaic))
        axes.set_xticks((np.arange(offsets) + 0.5) * width, [f"{x:+.2f}" for x in OFFSETS])
        axes.set_yticks((np.arange(dimensions) + 0.5) * height, map(str, range(dimensions)))
