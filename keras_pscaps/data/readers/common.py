"""What the readers share: options, split and class names, and the final image shape."""

import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from keras_pscaps.data.image_data import ImageData
from keras_pscaps.data.split import Split
from keras_pscaps.data.store import collect_images
from keras_pscaps.errors import InputError, check_count

SPLIT_ALIASES = {
    "train": "train", "training": "train",
    "val": "validation", "valid": "validation", "validation": "validation",
    "test": "test", "testing": "test",
}  # fmt: skip
_LARGEST_DEFAULT_SIDE = 64
_LARGEST_KEPT_SIDE = 96


@dataclass(frozen=True)
class ReadOptions:
    size: tuple[int, int] | None = None
    channels: int | None = None
    skip_corrupt: bool = False
    shrink_large: bool = False
    white_level: float | None = None

    @classmethod
    def checked(
        cls, image_size: int | tuple[int, int] | None, channels: int | None, skip_corrupt: bool
    ) -> "ReadOptions":
        if channels not in (None, 1, 3):
            raise InputError(f"`channels` must be 1 or 3. Received: {channels!r}")
        if image_size is None:
            return cls(None, channels, skip_corrupt)
        if np.shape(image_size) not in ((), (2,)):
            raise InputError(f"`image_size` is a side or (height, width). Received: {image_size}")
        height, width = np.broadcast_to(image_size, 2).tolist()
        check_count("image_size", height)
        check_count("image_size", width)
        return cls((height, width), channels, skip_corrupt)

    def size_for(self, height: int, width: int) -> tuple[int, int]:
        """The size to which images that all have this one are brought."""
        if self.size or not self.shrink_large or min(height, width) <= _LARGEST_KEPT_SIDE:
            return self.size or (height, width)
        factor = _LARGEST_DEFAULT_SIDE / min(height, width)
        return round(height * factor), round(width * factor)

    def common_shape(self, shapes: Iterable[tuple[int, int, int]]) -> tuple[int, int, int]:
        """The shape to decode to. `shapes` is read only if the options leave it open."""
        if self.size and self.channels:
            return *self.size, self.channels
        counts = Counter(shapes) or Counter([(1, 1, 1)])
        sizes = {shape[:2] for shape in counts}
        size = self.size_for(*next(iter(sizes)))
        if self.size is None and len(sizes) > 1:
            median = int(np.median([min(shape[:2]) for shape in counts.elements()]))
            size = (min(median, _LARGEST_DEFAULT_SIDE),) * 2
            warnings.warn(
                f"The images have mixed sizes, so all are scaled to {size[0]}×{size[1]}. Choose "
                "another size with --image-size (`image_size`).",
                stacklevel=2,
            )
        return *size, self.channels or max(shape[2] for shape in counts)


def conform(split: Split, options: ReadOptions) -> Split:
    """Applies the requested size and channels to a split that does not have them yet."""
    height, width, channels = split.image_shape
    shape = (*options.size_for(height, width), options.channels or channels)
    if shape == split.image_shape:
        return split
    if channels not in (1, 3) and shape[2] != channels:
        raise InputError(
            f"Images of {channels} channels cannot be converted. Leave --channels out."
        )
    from PIL import Image

    from keras_pscaps.data.decode import cover

    def resized(image: np.ndarray) -> np.ndarray:
        if channels == 3:
            return cover(Image.fromarray(image), shape)
        plane = (*shape[:2], shape[2] // channels)
        return np.dstack([cover(Image.fromarray(image[..., i]), plane) for i in range(channels)])

    every = (resized(image) for images, _ in split.chunks() for image in images)
    return Split(collect_images(every), split.labels)


def class_name(text: str) -> str:
    """macOS spells accents in file names differently from other systems; this spells them alike."""
    return unicodedata.normalize("NFC", text)


def sorted_names(names: Iterable[str]) -> list[str]:
    unique = sorted(set(names))
    return sorted(unique, key=int) if all(name.isdecimal() for name in unique) else unique


def numbered_data(arrays: dict[str, tuple[np.ndarray, np.ndarray]], origin: object) -> ImageData:
    """`ImageData` from each split's images and class numbers, with the numbers as names."""
    for name, (images, labels) in arrays.items():
        if len(images) != len(labels) or not len(labels):
            raise InputError(
                f"{origin} has {len(images)} {name} images and {len(labels)} labels. The files "
                "are truncated or do not belong together; fetch or save them again."
            )
    splits = {name: Split(x, y.astype(np.int64)) for name, (x, y) in arrays.items()}
    count = 1 + max(int(split.labels.max()) for split in splits.values())
    return ImageData([str(number) for number in range(count)], splits)
