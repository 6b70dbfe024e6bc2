"""The variants that `compare` trains: each head, under each value of each varied setting."""

import hashlib
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from numbers import Real
from typing import Any

from keras_pscaps.errors import InputError, check_choice, check_count
from keras_pscaps.models.heads import HEADS
from keras_pscaps.recipes import Recipe
from keras_pscaps.reporting.pages import without_folders
from keras_pscaps.routing import routing_names
from keras_pscaps.training.config import TrainConfig

_SHARED = {
    "seed": "List the seeds after --seeds",
    "data": "Variants are compared on one data set",
    "task": "`compare` is for classifiers",
}
_RUN_TYPES = {field.name: field.type for field in fields(TrainConfig)}
_RECIPE_TYPES = {field.name: field.type for field in fields(Recipe) if field.name != "name"}
_MOST_VARIANTS = 1000


def variants_of(
    config: TrainConfig,
    heads: Sequence[str],
    routings: Sequence[str],
    vary: Mapping[str, Sequence[Any]],
) -> dict[str, TrainConfig]:
    """Each variant's configuration by its name. Every one is checked before any is trained."""
    vary = {name.replace("-", "_"): values for name, values in vary.items()}
    heads, routings = vary.pop("head", heads), vary.pop("routing", routings)
    count = len(heads)
    for name, values in vary.items():
        _check_values(name, values)
        count *= len(values)
    check_count("the number of variants", count, maximum=_MOST_VARIANTS)
    variants: dict[str, TrainConfig] = {}
    for head, fixed in _head_options(heads, routings).items():
        # A setting that a head lacks would only train that head again.
        lacking = [*fixed, *(() if HEADS[fixed["head"]].routing else ("iterations", "similarity"))]
        own = {name: values for name, values in vary.items() if name not in lacking}
        for values in itertools.product(*own.values()):
            settings = dict(zip(own, values, strict=True))
            name = " ".join([head, *(f"{k}={without_folders(v)}" for k, v in settings.items())])
            variant = _changed(config, fixed | settings)
            if variants.setdefault(name, variant) != variant:
                raise InputError(f"Two variants would both be called {name!r}. Rename one file.")
    return variants


def folder_stem(variant: str) -> str:
    stem = variant.replace(":", "-").replace("=", "-").replace(" ", "_")
    if re.fullmatch(r"[\w.-]{1,100}", stem):
        return stem
    plain = re.sub(r"[^\w.-]", "_", stem)[:100]
    return f"{plain}_{hashlib.sha256(ascii(variant).encode()).hexdigest()[:8]}"


def _check_values(name: str, values: Sequence[Any]) -> None:
    if name in _SHARED:
        raise InputError(f"`{name}` cannot be varied. {_SHARED[name]}.")
    types = _RECIPE_TYPES | _RUN_TYPES
    check_choice("setting to vary", name, sorted(types.keys() - _SHARED.keys()))
    if isinstance(values, str) or not isinstance(values, Sequence) or not values:
        raise InputError(f"Give `{name}` a list of values, as in --vary iterations=1,2,3.")
    for value in values:
        if types[name] in (bool, bool | None) and not isinstance(value, bool):
            raise InputError(f"`{name}` is yes or no. Received: {value!r}")
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if types[name] in (float, float | None) and not is_number:
            raise InputError(f"`{name}` takes numbers. Received: {value!r}")


def _changed(config: TrainConfig, settings: dict[str, Any]) -> TrainConfig:
    config = replace(config, **{k: v for k, v in settings.items() if k in _RUN_TYPES})
    constants = {k: v for k, v in settings.items() if k not in _RUN_TYPES}
    return (
        replace(config, recipe=replace(config.full_recipe(), **constants)) if constants else config
    )


def _head_options(heads: Sequence[str], routings: Sequence[str]) -> dict[str, dict[str, Any]]:
    options: dict[str, dict[str, Any]] = {}
    routed = [name for name, traits in HEADS.items() if traits.has_vector_capsules]
    for text in heads:
        head, _, own_routing = text.partition(":")
        check_choice("head", head, routed if own_routing else HEADS)
        fixed: dict[str, Any] = {"head": head}
        if HEADS[head].whole_network:
            fixed |= {"backbone": None, "backbone_weights": None, "depth": None}
        if head not in routed:
            options[head] = fixed | {"routing": None, "decoder": False}
            continue
        for routing in [own_routing] if own_routing else routings:
            check_choice("routing", routing, routing_names())
            options[f"{head}:{routing}"] = fixed | {"routing": routing}
        if not own_routing and not routings:
            options[head] = fixed
    return options
