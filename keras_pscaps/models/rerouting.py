"""The same weights under another routing."""

from dataclasses import replace
from typing import Any

import keras

from keras_pscaps.errors import InputError, check_count
from keras_pscaps.layers import Capsule, MatrixCapsule, PixelNormalization
from keras_pscaps.models.parts import all_layers, can_be_copied, check_is_model, find_layers
from keras_pscaps.models.precision import float32_layer, untrained_copy
from keras_pscaps.routing import Routing, get_routing


def with_routing(
    model: keras.Model, routing: str | Routing | None = None, *, iterations: int | None = None
) -> keras.Model:
    """An uncompiled copy of a model, with another routing or another number of iterations.

    Every capsule layer changes, and keeps its kernel. Weights that only the new routing has start
    at zero. Matrix capsules keep EM routing, and so take only `iterations`.
    """
    check_is_model(model)
    if iterations is not None:
        check_count("iterations", iterations)
    has_matrices = find_layers(model, MatrixCapsule) and routing is None
    if not can_be_copied(model) or not (find_layers(model, Capsule) or has_matrices):
        raise InputError(
            f"{model.name!r} must be a Functional or a Sequential model whose layers include "
            "vector capsules, or matrix capsules if you give only `iterations`."
        )
    copies: dict[int, keras.Layer] = {}

    def copy_layer(layer: keras.Layer) -> keras.Layer:
        changes: dict[str, Any] = {}
        if isinstance(layer, Capsule):
            changes = {"routing": _changed(layer, routing, iterations), "similarity": "dot"}
        elif isinstance(layer, MatrixCapsule):
            changes = {"iterations": iterations or layer.iterations}
        elif isinstance(layer, PixelNormalization) and layer.info.get("routing") == "em":
            changes = {"info": layer.info | {"iterations": iterations or layer.info["iterations"]}}
        copies[id(layer)] = float32_layer(layer, **changes)
        return copies[id(layer)]

    copy = untrained_copy(model, copy_layer)
    for layer in (layer for layer in all_layers(model) if layer.weights):
        twin = copies[id(layer)]
        if isinstance(layer, Capsule) and twin.algorithm.name != layer.algorithm.name:
            twin.kernel.assign(layer.kernel)
        else:
            twin.set_weights(layer.get_weights())
    return copy


def _changed(layer: Capsule, routing: str | Routing | None, iterations: int | None) -> Routing:
    is_same = routing in (None, layer.algorithm.name)
    algorithm: Any = (
        layer.algorithm if is_same else get_routing(routing or "", layer.iterations or 3)
    )
    if iterations is None:
        return algorithm
    if not hasattr(algorithm, "iterations"):
        raise InputError(f"{algorithm.name!r} routing does not iterate. Leave out `iterations`.")
    return replace(algorithm, iterations=iterations)
