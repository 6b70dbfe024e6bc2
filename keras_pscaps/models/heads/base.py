"""What a head is, and what it is built from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import keras

from keras_pscaps.backends import Tensor
from keras_pscaps.layers import (
    Agreement,
    BestTurn,
    BestWindow,
    CapsuleLength,
    PixelNormalization,
    Reconstruction,
    TurnedCopies,
)
from keras_pscaps.losses import MarginLoss
from keras_pscaps.models.backbones.base import Backbone
from keras_pscaps.models.backbones.paper import count_stages, paper_backbone
from keras_pscaps.models.info import ModelInfo
from keras_pscaps.recipes import Recipe

SCORES = "scores"


@dataclass(frozen=True)
class NetworkSpec:
    """What `build_model` hands to a head."""

    num_classes: int
    input_shape: tuple[int, int, int]
    normalization: PixelNormalization
    recipe: Recipe
    routing_options: dict[str, Any]
    decoder: bool
    backbone: Backbone | None = None
    window: int = 3
    total_steps: int | None = None
    primary_dim: int | None = None
    capsule_dim: int | None = None

    @property
    def stages(self) -> int:
        """How many the paper's backbone has at this size."""
        return count_stages(*self.input_shape[:2])

    @property
    def trunk(self) -> Backbone:
        return self.backbone or paper_backbone(self.stages)

    def features(self, images: Tensor) -> Tensor:
        """The backbone's feature map of the model's input."""
        return self.trunk.features(self.normalization(images))


def _margin_loss(recipe: Recipe) -> keras.losses.Loss:
    return MarginLoss(recipe.positive_margin, recipe.negative_margin)


@dataclass(frozen=True)
class Head:
    """All that the package knows about one head.

    Attributes:
        build: Maps the images to their scores, or to their windows if it `has_windows`.
        first_layer: The layer that first weighs the features.
        routing: The default routing, or None for a head without capsules.
        tied_to_positions: Its weights belong to places in the image.
        has_windows: It scores windows, so it can detect.
        votes: Its windows are each place's vote for a whole object, and agreement decides.
        whole_network: It has no backbone, and takes images of the training size alone.
        loss: Makes its loss from a recipe.
        muon_layers: See `ConvMuon`.
    """

    build: Callable[..., Tensor]
    first_layer: str
    routing: str | None = None
    tied_to_positions: bool = False
    has_windows: bool = False
    whole_network: bool = False
    loss: Callable[[Recipe], keras.losses.Loss] = _margin_loss
    muon_layers: tuple[str, ...] = ()
    votes: bool = False

    @property
    def has_vector_capsules(self) -> bool:
        """Such a head takes any `Routing`."""
        return self.routing not in (None, "em")

    def __call__(self, images: Tensor, spec: NetworkSpec) -> Tensor:
        if not self.has_windows:
            return self.build(images, spec)
        info = cast(ModelInfo, spec.normalization.info)
        return self.detecting(partial(self.build, spec=spec), images, info)

    def detecting(
        self, network: Callable[[Tensor], Tensor], images: Tensor, info: ModelInfo
    ) -> Tensor:
        """Adds the layers without weights to a network for upright objects."""
        turns = info["turns"]
        windows = network(TurnedCopies(turns, name="turned_copies")(images) if turns else images)
        if self.votes:
            heard = _places_heard(info)
            # The outermost places may lie on a neighbour, so they have no say in the class.
            sides = {"window": heard, "naming_window": max(3, heard - 2)}
            windows = Agreement(**info["grid"], **sides, name="agreement")(windows)
        if turns:
            windows = BestTurn(turns, **info["grid"], name="best_turn")([windows, images])[0]
        return BestWindow(name=SCORES)(windows)


def _places_heard(info: ModelInfo) -> int:
    """An odd number, and no more than a typical object spans. Further places only cost time."""
    cells = info["grid"]["object_size"] / info["grid"]["stride"]
    return 7 if cells >= 7 else 5 if cells >= 5 else 3


def capsule_scores(capsules: Tensor, spec: NetworkSpec) -> Tensor:
    if spec.decoder:
        pixels = spec.normalization
        decoder = Reconstruction(spec.input_shape, statistics=pixels.statistics, name="decoder")
        capsules = decoder([capsules, pixels.output])
    return CapsuleLength(name=SCORES)(capsules)
