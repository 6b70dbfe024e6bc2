"""Training recipes: every constant that is a choice and not part of the architecture."""

import math
from dataclasses import dataclass, field

from keras_pscaps.errors import InputError, check_choice


@dataclass(frozen=True)
class Recipe:
    """Shared by `build_model` and `ImageData.batches`. Vary one with `dataclasses.replace`.

    The defaults are the paper's. Saved models rely on them for fields that they lack.

    Attributes:
        optimizer: `"adam"`, or `"muon"` for `ConvMuon`.
        learning_rate: The constant rate, used when there is no schedule.
        peak_learning_rate: The top of the schedule, or None for a recipe without one.
        warmup: The share of the steps spent rising to the peak. The rest fall to zero.
        weight_decay: Decoupled decay of the kernels, under `"muon"`.
        positive_margin: The score that the loss asks of a present class.
        negative_margin: The score that it allows an absent one.
        ps_gain: A constant factor on the `ps` head's primary capsules.
        fc_gain: The same for the `fc` head.
        flat_contrast: The `ps` head ignores places whose local contrast is under this many
            standard deviations of the data. Zero turns that off.
        canvas: Training images are laid on a black canvas this many times their side.
        cutout: The side of a random erased square, as a share of the image's side.
        head_scales: By head, a factor on the starting values of its first kernel and, under
            `"muon"`, on that kernel's steps. A key such as `"ps:uniform"` wins over `"ps"`.
        head_rates: By head likewise, a factor on both learning rates, for the whole network.
        pretrained_rate: A factor on the steps of a backbone's kernels that came trained.
        window_gain: A constant factor on the `ps_window` head's primary capsules.
        boxes_from_capsules: That head reads each box from its capsule, and not from the features.
        em_variance: The `added_variance` of the convolutional capsules in the `em` network.
    """

    name: str
    optimizer: str = "adam"
    learning_rate: float = 1e-3
    peak_learning_rate: float | None = None
    warmup: float = 0.0
    weight_decay: float = 0.0
    positive_margin: float = 0.9
    negative_margin: float = 0.1
    ps_gain: float = 1.0
    fc_gain: float = 1.0
    flat_contrast: float = 0.0
    canvas: float = 1.0
    cutout: float = 0.0
    head_scales: dict[str, float] = field(default_factory=dict, hash=False)
    head_rates: dict[str, float] = field(default_factory=dict, hash=False)
    pretrained_rate: float = 0.25
    window_gain: float = 0.5
    boxes_from_capsules: bool = False
    em_variance: float = 0.0

    def __post_init__(self) -> None:
        if not 1 <= self.canvas <= 8 or not 0 <= self.cutout < 1:
            raise InputError(
                "`canvas` runs from 1 to 8, and `cutout` from 0 to under 1. "
                f"Received: canvas={self.canvas}, cutout={self.cutout}"
            )
        for head, factor in (*self.head_scales.items(), *self.head_rates.items()):
            if not 0 < factor < math.inf:
                raise InputError(
                    "`head_scales` and `head_rates` take factors above zero. "
                    f"Received: {factor} for {head!r}"
                )

    def head_scale(self, head: str, routing: str | None) -> float:
        return _factor(self.head_scales, head, routing)

    def head_rate(self, head: str, routing: str | None) -> float:
        return _factor(self.head_rates, head, routing)


def _factor(factors: dict[str, float], head: str, routing: str | None) -> float:
    return factors.get(f"{head}:{routing}", factors.get(head, 1.0))


# These change what given weights compute, so a fine-tuned model keeps its source's.
ARCHITECTURE_FIELDS = (
    "ps_gain", "fc_gain", "flat_contrast", "window_gain", "boxes_from_capsules", "em_variance",
)  # fmt: skip

RECIPES = {
    "paper": Recipe("paper"),
    "tuned": Recipe(
        "tuned",
        optimizer="muon",
        learning_rate=2e-3,
        peak_learning_rate=1e-2,
        warmup=0.1,
        weight_decay=0.05,
        positive_margin=0.95,
        negative_margin=0.05,
        ps_gain=0.04,
        flat_contrast=0.1,
        canvas=1.14,
        em_variance=4.0,
        # The winners of scripts/tune.py. The settings of `em` and `sabour` are from MNIST trials.
        head_scales={"ps:uniform": 4.0, "fc": 0.25, "cnn": 0.25, "gap": 0.25, "gmp": 0.25},
        head_rates={"cnn": 0.5, "em": 3.0, "sabour": 0.25},
    ),
}


def get_recipe(recipe: str | Recipe) -> Recipe:
    if isinstance(recipe, Recipe):
        return recipe
    check_choice("recipe", recipe, RECIPES)
    return RECIPES[recipe]
