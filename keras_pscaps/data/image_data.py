"""`ImageData`: a loaded data set."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from keras_pscaps.data.augment import Augmentation
from keras_pscaps.data.pipeline import Batches, seed_or_global, to_dataset
from keras_pscaps.data.split import Split
from keras_pscaps.errors import InputError, check_choice, check_count
from keras_pscaps.presets import PRESETS
from keras_pscaps.recipes import Recipe, get_recipe

SPLITS = ("train", "validation", "test")
_IMAGES_FOR_STATISTICS = 2000


def check_split(name: str, present: Collection[str]) -> None:
    check_choice("split", name, SPLITS)
    if name not in present:
        remedy = "Pass `validation_split`" if name == "validation" else "Add such a folder"
        raise InputError(
            f"This data set has no {name} split. {remedy}, or use: {', '.join(present)}."
        )


@dataclass(frozen=True, eq=False, repr=False)
class ImageData:
    """Class names and splits.

    `name` is set for the data sets in `presets`. `held_out` names the splits that the source
    lacked, and that were drawn from its training images. `angles` has each image's viewpoint in
    degrees, by split, as a reader found it. `account` says what became of each file, where the
    source is a folder or a table. `white_level` is the number that was white in its deep files.
    """

    class_names: list[str]
    splits: dict[str, Split]
    name: str | None = None
    held_out: tuple[str, ...] = ()
    angles: dict[str, np.ndarray] = field(default_factory=dict)
    account: Any = None
    white_level: float | None = None

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}={len(split)}" for name, split in self.splits.items())
        return f"ImageData({self.num_classes} classes, {self.input_shape}, {sizes})"

    @property
    def num_classes(self) -> int:
        return len(self.class_names)

    @property
    def input_shape(self) -> tuple[int, int, int]:
        return next(iter(self.splits.values())).image_shape

    @property
    def train(self) -> Any:
        """An unbatched `tf.data.Dataset` of (uint8 image, integer label)."""
        return to_dataset(self.split("train"))

    @property
    def validation(self) -> Any:
        """Like `train`, or None where there is no validation split."""
        return to_dataset(self.split("validation")) if "validation" in self.splits else None

    @property
    def test(self) -> Any:
        """Like `train`."""
        return to_dataset(self.split("test"))

    def split(self, name: str) -> Split:
        check_split(name, self.splits)
        return self.splits[name]

    def arrays(self, split: str = "train") -> tuple[np.ndarray, np.ndarray]:
        """A whole split in memory: uint8 images (N, H, W, C) and integer labels (N,)."""
        return self.split(split).arrays()

    def batches(self, split: str = "train", batch_size: int = 64, **options: Any) -> Any:
        """A prefetched `tf.data.Dataset` for `model.fit`. See `numpy_batches` for the options."""
        return self.numpy_batches(split, batch_size, **options).dataset()

    def numpy_batches(
        self,
        split: str = "train",
        batch_size: int = 64,
        *,
        recipe: str | Recipe = "tuned",
        seed: int | None = None,
        shuffle: bool | None = None,
        augment: bool | None = None,
        flip: bool | None = None,
    ) -> Batches:
        """Batches of (uint8 images, integer labels), without TensorFlow.

        `shuffle` and `augment` default to true for the training split alone. `flip` defaults to
        the named data set's rule, and to false for other data, where it could change the class.
        Without a `seed`, the batches follow `keras.utils.set_random_seed`.
        """
        check_count("batch_size", batch_size)
        recipe, preset = get_recipe(recipe), PRESETS.get(self.name or "")
        training = split == "train"
        augmentation = Augmentation(
            crop_padding=preset.crop_padding if preset else round(min(self.input_shape[:2]) / 16),
            flip=bool(preset and preset.flip) if flip is None else flip,
            canvas=recipe.canvas,
            cutout=recipe.cutout,
        )
        return Batches(
            self.split(split),
            batch_size,
            augmentation if (training if augment is None else augment) else None,
            training if shuffle is None else shuffle,
            seed_or_global(seed),
        )

    def statistics(self) -> tuple[list[float], list[float]]:
        """Per-channel mean and deviation in 0..1: published, or measured on training images."""
        preset = PRESETS.get(self.name or "")
        if preset and preset.shape[2] == self.input_shape[2]:
            return list(preset.mean), list(preset.std)
        sample = self.split("train").sample(_IMAGES_FOR_STATISTICS)
        moments = np.zeros((2, self.input_shape[2]))
        for images, _ in sample.chunks():
            for power in (1, 2):
                moments[power - 1] += ((images / 255) ** power).mean(axis=(1, 2)).sum(axis=0)
        mean, square = moments / len(sample)
        std = np.sqrt(np.maximum(square - mean**2, 1e-4))
        return mean.round(4).tolist(), std.round(4).tolist()

    def with_unseen_viewpoints(self, degrees: float) -> "ImageData":
        """Keeps the views within `degrees` of 0 for training, and only the others for testing."""
        splits = {}
        for name in ("train", "test"):
            source = name if name in self.splits else "train"
            angles, split = self.angles.get(source, np.zeros(0)), self.split(source)
            if angles.shape != (len(split),) or angles.dtype.kind not in "iuf":
                raise InputError(
                    "--viewpoints needs each image's angle in degrees. Give smallNORB's files with "
                    "their info files, or an .npz with an array `angles`."
                )
            is_near = np.abs((angles.astype(float) + 180) % 360 - 180) <= degrees
            splits[name] = split.select(np.flatnonzero(is_near == (name == "train")))
            if not len(splits[name]):
                raise InputError(f"--viewpoints {degrees:g} leaves no {name} image. Try 50.")
        return replace(self, splits=splits)

    def relabelled(self, class_names: list[str]) -> "ImageData":
        """The same images, numbered as a model with these class names numbers them."""
        numbers = [str(number) for number in range(self.num_classes)]
        if self.class_names == class_names:
            return self
        if set(self.class_names) <= set(class_names):
            order = np.array([class_names.index(name) for name in self.class_names])
        elif len(class_names) == self.num_classes and numbers in (class_names, self.class_names):
            order = np.arange(self.num_classes)  # one side has no names, only numbers
        else:
            unknown = [name for name in self.class_names if name not in class_names]
            raise InputError(
                f"The model does not know the classes {unknown[:10]}. It knows "
                f"{class_names[:20]}. Use data with those classes, or fine-tune with `--from`."
            )
        splits = {name: replace(s, labels=order[s.labels]) for name, s in self.splits.items()}
        return replace(self, class_names=list(class_names), splits=splits)
