"""Facts about the named data sets."""

from dataclasses import dataclass, replace

from keras_pscaps.errors import check_choice


@dataclass(frozen=True)
class Preset:
    """One data set. `mean` and `std` are per channel, for pixels scaled to 0..1."""

    tfds_name: str
    shape: tuple[int, int, int]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    crop_padding: int
    flip: bool
    class_names: tuple[str, ...]


_DIGITS = tuple("0123456789")
_CLOTHES = (
    "T-shirt/top", "Trouser", "Pullover", "Dress", "Coat",
    "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot",
)  # fmt: skip
_CIFAR = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
_STL = ("airplane", "bird", "car", "cat", "deer", "dog", "horse", "monkey", "ship", "truck")

PRESETS = {
    "mnist": Preset("mnist", (28, 28, 1), (0.1307,), (0.3081,), 2, False, _DIGITS),
    "fashion_mnist": Preset("fashion_mnist", (28, 28, 1), (0.2860,), (0.3530,), 2, True, _CLOTHES),
    "svhn": Preset(
        "svhn_cropped", (32, 32, 3), (0.4377, 0.4438, 0.4728), (0.1980, 0.2010, 0.1970), 2, False,
        _DIGITS,
    ),
    "cifar10": Preset(
        "cifar10", (32, 32, 3), (0.4914, 0.4822, 0.4465), (0.2470, 0.2435, 0.2616), 4, True, _CIFAR
    ),
    "stl10": Preset(
        "stl10", (96, 96, 3), (0.4467, 0.4398, 0.4066), (0.2603, 0.2566, 0.2713), 6, True, _STL
    ),
}  # fmt: skip
PRESETS["mnist_sample"] = replace(PRESETS["mnist"], tfds_name="")


def get_preset(name: str) -> Preset:
    check_choice("data set", name, PRESETS)
    return PRESETS[name]


TASKS = ("classify", "detect")
