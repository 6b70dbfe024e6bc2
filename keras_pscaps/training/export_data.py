"""The images on which a saved model's export is checked: those given, or else its run's own."""

import warnings
from typing import Any

from keras_pscaps.errors import InputError
from keras_pscaps.files import PathLike
from keras_pscaps.models.windows import is_detector
from keras_pscaps.training.run_folder import RunFolder
from keras_pscaps.training.scored_data import data_for, photos_for


def export_data(
    model: Any,
    model_source: PathLike,
    source: PathLike | None,
    int8: bool,
    data_dir: PathLike | None = None,
    skip_corrupt: bool = False,
) -> Any:
    arguments, is_needed = (model, model_source, source, data_dir, skip_corrupt), int8 or source
    if not is_detector(model):
        return data_for(*arguments) if is_needed else None
    if not (source or RunFolder.of_model(model_source)):
        return None
    try:
        return photos_for(*arguments)
    except InputError as error:
        if is_needed:
            raise
        warnings.warn(f"The export is not checked on the run's photos. {error}", stacklevel=2)
        return None
