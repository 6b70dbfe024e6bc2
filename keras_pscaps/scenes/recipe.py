"""The choices that shape the scenes made from cut-outs. A model records those that trained it."""

from dataclasses import dataclass, fields
from typing import Any

from keras_pscaps.errors import InputError, check_choice
from keras_pscaps.scenes.transforms import Poses


@dataclass(frozen=True)
class SceneRecipe:
    """Each number is from 0 to 1.

    Attributes:
        photos: The share of the scenes that start as a view of a real photo.
        own_backgrounds: The share that start as such a photo with its objects painted out. The rest
            start as made-up pictures.
        wrong_sizes: The share of those two kinds that show objects far too large or too small.
        decoys: How much of a scene made-up things may cover.
        clear: The share of the scenes that are full of objects, large and sharp, with no decoy.
            Those teach fastest how classes differ, but not what is no object.
        light: How far the light and the camera's colours may change.
        grey: The share of the pasted things that lose their colours. Among a few photos, the light
            can name a class as well as its shape does, and would then be learnt in its place.
        turned: The share of the scenes in which objects lie at any angle.
        flip: At 1, half of the objects are mirrored. Few are by default, since a mirrored letter
            is no new view of a real thing.
    """

    photos: float = 0.25
    own_backgrounds: float = 0.2
    wrong_sizes: float = 0.25
    decoys: float = 0.6
    light: float = 0.8
    grey: float = 0.25
    turned: float = 0.5
    flip: float = 0.25
    clear: float = 0.0

    @classmethod
    def of(cls, changes: dict[str, Any]) -> "SceneRecipe":
        for name, value in changes.items():
            check_choice("part of the scene recipe", name, [field.name for field in fields(cls)])
            if not isinstance(value, int | float) or not 0 <= value <= 1:
                raise InputError(f"`{name}` in a scene recipe is from 0 to 1. Received: {value!r}")
        return cls(**changes)

    @property
    def poses(self) -> Poses:
        return Poses(self.flip, self.turned)
