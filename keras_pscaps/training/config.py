"""Everything that decides a training run."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

from keras_pscaps.errors import InputError, check_choice, check_count, check_positive
from keras_pscaps.files import PathLike
from keras_pscaps.presets import PRESETS, TASKS
from keras_pscaps.recipes import Recipe, get_recipe

STRATEGIES = ("single", "cores", "mirrored", "multi-worker")
DETECTOR_SIZES = ("standard", "small")
# These may change when a run is resumed: data can move, and the run's fingerprint guards it.
_MOVABLE = (
    "data",
    "data_dir",
    "strategy",
    "backbone_weights",
    "backgrounds",
    "unlabelled",
    "scenes",
    "cutout_weights",
)
_FOR_DETECTORS = (
    "turn",
    "steps",
    "backgrounds",
    "size",
    "any_angle",
    "unlabelled",
    "scenes",
    "cutout_weights",
    "scene_recipe",
    "forget",
)
DEFAULT_EPOCHS = 10
MOST_SEED = 2**32 - 1
_MOST = {"epochs": 100_000, "batch_size": 1_000_000, "iterations": 100, "depth": 100}
_MOST_STEPS = 10_000_000
_INSTEAD_IN_DETECTION = {
    "image_size": "A detector works out its scale from the objects' sizes",
    "decoder": "A window head has no decoder",
    "canvas": "A detector trains on whole scenes",
    "viewpoints": "A detector's photos have no angle",
    "cutout": "A detector's scenes hide parts of objects already",
    "shortcuts": "A detector never sees the same scene twice",
}


@dataclass(frozen=True)
class TrainConfig:
    """The arguments of `load_dataset`, `build_model` and `ImageData.batches`, and a few more.

    Attributes:
        epochs: Defaults to 10, and to the paper's 100 under its recipe.
        validation_split: Defaults to 0.05, to 0.1 for a detector, and to 0 under the paper's
            recipe.
        seed: Fixes the weights, the order and the augmentation. Which images are held out does not
            depend on it, so every run on one data set has the same test split.
        canvas: Replaces the recipe's.
        cutout: Replaces the recipe's.
        xla: None uses XLA on a GPU only.
        from_model: A model to fine-tune. It gives the defaults for the head and the image shape.
        strategy: `"single"`, `"cores"`, `"mirrored"` or `"multi-worker"`. `batch_size` is the
            global size. It defaults to 64 images unless there are few, and for a detector to 8
            scenes, or to 4 wider ones if they are made from cut-outs on one device.
        task: `"classify"` or `"detect"`.
        backbone: A name or a `.keras` file. Defaults to `"paper"`. A detector's defaults to
            `"mobilenet"`, to `"mobilenet_twin"` for up to four classes at the usual size, and to
            `"resnet18"` if it is given boxes.
        flip: Whether a mirrored object keeps its class. By default the data decides.
        turn: For a detector, whether an object keeps its class at any angle. Likewise.
        steps: For a detector, the steps in an epoch. By default the data decides.
        backgrounds: For a detector, a folder of photos with no object.
        size: For a detector, `"small"` sees objects with fewer pixels, and so trains and runs
            faster than `"standard"`, the default.
        any_angle: A detector learns from upright objects to find them at any angle, and to report
            that angle.
        shortcuts: A long run of a classifier on a CPU shows the images that it has learnt less
            often, and starts without the canvas. It does by default, but not under the paper's
            recipe.
        unlabelled: For a detector from cut-outs, photos or clips of the place where it will work.
        scenes: For such a detector, photos with boxes. They set its threshold and its scores.
        cutout_weights: `"download"`, `"none"` or a folder, for the networks that cut objects out.
            They are downloaded only if the backbone's weights are.
        scene_recipe: Changes to the `SceneRecipe`, by name.
        forget: `teach` sets this. The run then keeps the cut-outs of `from_model`, and all its
            classes but these. Its `data` may be empty.
    """

    data: PathLike
    data_dir: PathLike | None = None
    image_size: int | tuple[int, int] | None = None
    channels: int | None = None
    validation_split: float | None = None
    skip_corrupt: bool = False
    head: str | None = None
    routing: str | None = None
    iterations: int | None = None
    similarity: str | None = None
    decoder: bool = False
    recipe: str | Recipe = "tuned"
    epochs: int | None = None
    batch_size: int = None  # type: ignore[assignment]
    learning_rate: float | None = None
    seed: int = 0
    flip: bool | None = None
    canvas: float | None = None
    cutout: float | None = None
    xla: bool | None = None
    precision: str = "float32"
    from_model: PathLike | None = None
    strategy: str = "single"
    task: str = "classify"
    backbone: PathLike | None = None
    backbone_weights: PathLike | None = None
    depth: int | None = None
    turn: bool | None = None
    steps: int | None = None
    backgrounds: PathLike | None = None
    size: str | None = None
    any_angle: bool | None = None
    viewpoints: float | None = None
    shortcuts: bool | None = None
    unlabelled: PathLike | None = None
    scenes: PathLike | None = None
    cutout_weights: PathLike | None = None
    scene_recipe: dict[str, float] | None = field(default=None, hash=False)
    forget: Sequence[str] | None = None

    def __post_init__(self) -> None:
        check_choice("task", self.task, TASKS)
        for name in ("epochs", "batch_size", "iterations", "depth", "steps"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), maximum=_MOST.get(name, _MOST_STEPS))
        check_count("seed", self.seed, minimum=0, maximum=MOST_SEED)
        check_choice("strategy", self.strategy, STRATEGIES)
        check_choice("size", self.size or "standard", DETECTOR_SIZES)
        if self.learning_rate is not None:
            check_positive("learning_rate", self.learning_rate)
        if not isinstance(self.backbone, str | os.PathLike | None):
            raise InputError(
                "A run records its backbone as a name or a path. Save the model with "
                '`model.save("backbone.keras")`, and give that file.'
            )
        self._check_options_suit_task()
        self.full_recipe()

    def _check_options_suit_task(self) -> None:
        for name, reason in _INSTEAD_IN_DETECTION.items():
            value = getattr(self, name)
            if self.task == "detect" and value is not None and value is not False:
                flag = f"--{name.replace('_', '-')}"
                raise InputError(
                    f"{flag} has no meaning with --task detect. {reason}: leave it out."
                )
        for name in _FOR_DETECTORS:
            if self.task != "detect" and getattr(self, name) is not None:
                flag = f"--{name.replace('_', '-')}"
                raise InputError(f"{flag} is for a detector. Add --task detect, or leave it out.")
        if self.any_angle and self.turn:
            raise InputError("--any-angle learns which way is up, so leave out --turn.")

    def full_recipe(self) -> Recipe:
        changes: dict[str, Any] = {"canvas": self.canvas, "cutout": self.cutout}
        return replace(
            get_recipe(self.recipe), **{k: v for k, v in changes.items() if v is not None}
        )

    def resolved(self) -> "TrainConfig":
        """With the recipe's constants written out and paths absolute, as a run folder stores it."""
        recipe = self.full_recipe()
        epochs, validation_split = (100, 0.0) if recipe.name == "paper" else (DEFAULT_EPOCHS, 0.05)
        if self.task == "detect":
            epochs, validation_split = DEFAULT_EPOCHS, 0.1
        size, shortcuts = self.image_size, self.task == "classify" and recipe.name != "paper"
        return replace(
            self,
            data=_absolute_if_path(self.data),
            data_dir=_absolute(self.data_dir),
            from_model=self.from_model and _absolute_if_path(self.from_model),
            backgrounds=_absolute(self.backgrounds),
            unlabelled=_absolute(self.unlabelled),
            scenes=_absolute(self.scenes),
            cutout_weights=self.cutout_weights
            if self.cutout_weights in ("download", "none")
            else _absolute(self.cutout_weights),
            forget=None if self.forget is None else tuple(self.forget),
            backbone=_absolute_if_file(self.backbone),
            backbone_weights=_absolute_if_file(self.backbone_weights),
            image_size=(size, size) if isinstance(size, int) else size and (size[0], size[1]),
            recipe=recipe,
            epochs=self.epochs or epochs,
            shortcuts=shortcuts if self.shortcuts is None else self.shortcuts,
            validation_split=(
                validation_split if self.validation_split is None else self.validation_split
            ),
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self.resolved())

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "TrainConfig":
        return cls(
            **{"shortcuts": False, **values, "recipe": Recipe(**values["recipe"])}
        ).resolved()

    def continuing(self, stored: "TrainConfig") -> "TrainConfig":
        """The stored configuration, if this one asks for the same run."""
        same_name = self.recipe == stored.full_recipe().name
        asked = replace(
            self,
            recipe=stored.recipe if same_name else self.recipe,
            batch_size=self.batch_size or stored.batch_size,
            shortcuts=stored.shortcuts if self.shortcuts is None else self.shortcuts,
        ).resolved()
        changes = [
            f"{name} from {getattr(stored, name)} to {getattr(asked, name)}"
            for name in (own.name for own in fields(self))
            if name not in _MOVABLE and getattr(stored, name) != getattr(asked, name)
        ]
        if changes:
            raise InputError(
                f"A resumed run keeps its settings, and this would change {'; '.join(changes)}. "
                "Leave that out, or start a new run from its weights with --from."
            )
        return asked


def _absolute(path: PathLike | None) -> str | None:
    return os.path.abspath(os.path.expanduser(path)) if path else None


def _absolute_if_path(source: PathLike) -> str:
    if isinstance(source, str) and source in PRESETS:
        return source
    path = os.path.expanduser(source)
    return os.path.abspath(path) if os.path.exists(path) else path


def _absolute_if_file(name: PathLike | None) -> str | None:
    if name is None:
        return None
    return os.path.abspath(os.path.expanduser(name)) if os.path.splitext(name)[1] else str(name)
