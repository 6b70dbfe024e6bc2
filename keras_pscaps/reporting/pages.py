"""What the HTML reports share: the templates, embedded pictures and training curves."""

import base64
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np

from keras_pscaps.files import write_text
from keras_pscaps.reporting.drawing import saved_figure

if TYPE_CHECKING:
    from keras_pscaps.training.run_folder import History

_CURVES = {
    "loss": "Training loss",
    "accuracy": "Training accuracy",
    "val_sa": "Validation SA",
    "val_ta": "Validation TA",
    "val_tca": "Validation TCA",
    "test_sa": "SA on the test split",
    "test_ta": "TA on the test split",
    "test_tca": "TCA on the test split",
    "val_map50": "Validation mAP (a sample)",
}


def write_page(path: Path, template: str, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["percent"] = lambda x: "n/a" if x is None else f"{100 * x:.2f}%"
    environment.filters["without_folders"] = without_folders
    write_text(path, environment.get_template(template).render(**values))


def without_folders(settings: Any) -> Any:
    """With each absolute path cut to its last name, as a report is made to be passed on."""
    if isinstance(settings, dict):
        return {name: without_folders(value) for name, value in settings.items()}
    is_path = isinstance(settings, str) and Path(settings).is_absolute()
    return Path(settings).name if is_path else settings


def embed(png: Path) -> str:
    kind = "jpeg" if png.suffix == ".jpg" else "png"
    return f"data:image/{kind};base64," + base64.b64encode(png.read_bytes()).decode()


def embed_drawn(draw: Callable[[Path], object], suffix: str = ".png") -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"picture{suffix}"
        draw(path)
        return embed(path)


def save_curves(runs: dict[str, list["History"]], path: Path) -> None:
    """One line for each name: the mean of its histories, with their range shaded."""
    from matplotlib.ticker import MaxNLocator

    logged = {key for histories in runs.values() for key in histories[0][-1]}
    keys = [key for key in _CURVES if key in logged]
    with saved_figure(path, 2.6 * len(keys), 3) as figure:
        panels = figure.subplots(1, len(keys), squeeze=False)[0]
        for axes, key in zip(panels, keys, strict=True):
            for histories in runs.values():
                values = np.array([[row.get(key, np.nan) for row in rows] for rows in histories])
                epochs = np.arange(1, values.shape[1] + 1)
                (line,) = axes.plot(epochs, values.mean(axis=0), marker="o", markersize=3)
                axes.fill_between(
                    epochs, values.min(axis=0), values.max(axis=0), fc=line.get_color(), alpha=0.15
                )
            axes.set(title=_CURVES[key], xlabel="Epoch")
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
            axes.grid(alpha=0.3)
        if len(runs) > 1:
            figure.legend(
                panels[0].lines,
                list(runs),
                loc="outside upper center",
                ncols=len(keys),
                frameon=False,
            )
