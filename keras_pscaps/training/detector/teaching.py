"""`teach`: a new run that knows what an old one does, and more."""

from collections.abc import Sequence
from typing import Any

from keras_pscaps.errors import InputError
from keras_pscaps.files import PathLike
from keras_pscaps.training.config import TrainConfig
from keras_pscaps.training.detector.box_task import BATCH_SIZE
from keras_pscaps.training.detector.teaching_task import taught_run
from keras_pscaps.training.run import train
from keras_pscaps.training.run_folder import RunFolder


def teach(
    model: PathLike,
    data: PathLike | None,
    out: PathLike,
    *,
    forget: str | Sequence[str] = (),
    verbose: bool = True,
    **options: Any,
) -> dict[str, Any]:
    """Writes a new run to `out`, leaves the run `model` as it was, and returns what `train` does.

    Args:
        data: Class folders, or photos with boxes. `_not` holds things to ignore.
        forget: Classes to remove.
        options: Fields of `TrainConfig`, such as `unlabelled`, `backgrounds` and `steps`.
    """
    old, folder = taught_run(model).read_config(), RunFolder(out)
    forget = [forget] if isinstance(forget, str) else list(forget)
    if old.task != "detect":
        raise InputError(f"{model} is a classifier. Fine-tune it with `train --from`.")
    if not (data or forget or options.get("unlabelled") or options.get("backgrounds")):
        raise InputError(
            "There is nothing to teach. Give --data (`data`), --forget (`forget`), --unlabelled "
            "(`unlabelled`) or --backgrounds (`backgrounds`)."
        )
    if folder.config.exists() or folder.cut_outs.exists():
        raise InputError(
            f"{folder.path} already holds a run, and teaching never replaces one. Choose another "
            "--out (`out`), or go on with a stopped teaching by `train --resume`."
        )
    is_offline = old.backbone_weights not in (None, "imagenet")
    inherited = {
        # A teaching's scenes are as wide as its run's, so it takes as many in a step.
        "batch_size": min(old.batch_size, BATCH_SIZE),
        "flip": old.flip,
        "turn": old.turn,
        "cutout_weights": old.cutout_weights or ("none" if is_offline else None),
    }
    usual: dict[str, Any] = {"epochs": 1, "validation_split": 0, **inherited}
    config = TrainConfig(
        data or "", task="detect", from_model=model, forget=forget, **usual | options
    )
    return train(config, out, verbose=verbose)
