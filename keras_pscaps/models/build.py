"""`build_model`: the one factory for every network."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import keras
import numpy as np

from keras_pscaps.backends import check_channels_last
from keras_pscaps.errors import InputError, check_choice, check_count
from keras_pscaps.files import PathLike
from keras_pscaps.layers import PixelNormalization
from keras_pscaps.models.backbones import BackboneChoice, get_backbone
from keras_pscaps.models.class_order import follow_class_order
from keras_pscaps.models.compiling import compile_model
from keras_pscaps.models.heads import CAPSULE_HEADS, HEADS, NetworkSpec
from keras_pscaps.models.info import DEFAULT_THRESHOLD
from keras_pscaps.models.precision import precision_scope
from keras_pscaps.models.pretrained import assign_by_name, read_pretrained
from keras_pscaps.presets import get_preset
from keras_pscaps.recipes import Recipe, get_recipe
from keras_pscaps.routing import KMeansRouting, Routing

_DEFAULT_WINDOW = 3
_TURNS = 12
_DEFAULT_WINDOW_INPUT = (192, 192, 3)


def build_model(
    head: str = "ps",
    dataset: str | None = None,
    *,
    num_classes: int | None = None,
    input_shape: Sequence[int] | None = None,
    class_names: Sequence[str] | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    routing: str | Routing | None = None,
    iterations: int = 3,
    similarity: str = "dot",
    decoder: bool = False,
    recipe: str | Recipe = "tuned",
    weights: str | None = None,
    total_steps: int | None = None,
    learning_rate: float | None = None,
    precision: str | None = None,
    jit_compile: bool | str = "auto",
    steps_per_execution: int | None = None,
    backbone: BackboneChoice = "paper",
    backbone_weights: PathLike = "imagenet",
    depth: int | None = None,
    window: int | None = None,
    any_angle: bool = False,
    primary_dim: int | None = None,
    capsule_dim: int | None = None,
) -> keras.Model:
    """Builds and compiles a model that maps images to (B, classes) scores.

    Its pixels may run from 0 to 255, from 0 to 1 or from −1 to 1, or be standardised.

    Args:
        head: `"ps"`, `"fc"`, `"cnn"`, `"gap"`, or `"gmp"` on a backbone. `"sabour"`, `"efficient"`
            and `"em"` are whole published networks, of a fixed input size.
            `"votes"`, `"ps_window"` and `"conv_window"` score places, so they can also detect.
        dataset: A named data set, which gives defaults for the next five arguments.
        num_classes: The number of classes.
        input_shape: The training size, (height, width, channels). It sets the depth. A model on a
            backbone takes any height and width afterwards. A window head needs none.
        class_names: One name a class. Defaults to their numbers.
        mean: Of pixels scaled to 0..1, as one number or one a channel. Defaults to 0.5. A backbone
            that declares its own overrides it.
        std: Likewise. Defaults to 0.25.
        routing: For heads of vector capsules, a name or a `Routing`. Defaults to `"kmeans"`, to
            `"uniform"` for `"ps_window"`, and to its authors' for a published network.
        iterations: Routing iterations.
        similarity: `"dot"` or `"cosine"`, for k-means routing.
        decoder: Add a reconstruction loss to a capsule head.
        recipe: `"tuned"`, `"paper"` or a `Recipe`.
        weights: `"pretrained"` for the weights shipped for `dataset`.
        total_steps: The number of training steps to come. It turns the recipe's schedule on.
        learning_rate: Replaces the recipe's rate, or the peak of its schedule.
        precision: A Keras dtype policy's name. Defaults to the global policy.
        jit_compile: `"auto"` uses XLA on a GPU.
        steps_per_execution: Defaults to 1. More is faster on one GPU, but Keras rounds
            `steps_per_epoch` up to a multiple of it.
        backbone: `"paper"`, `"mobilenet"`, `"mobilenet_twin"`, `"resnet18"`, `"resnet50"`, a Keras
            model or a `.keras` file that maps images to a feature map, or a `Backbone`.
        backbone_weights: For those four: `"imagenet"`, a `.safetensors` file, or `"random"`.
        depth: The blocks in each stage of the paper's backbone. Defaults to 3.
        window: For `"ps_window"`, the window's side in cells of the feature map. Defaults to 3.
        any_angle: A window head looks at 12 turned copies of each image. Trained on upright
            objects, it then finds them at any angle, and reports that angle.
        primary_dim: The size of a primary capsule: 32, or 8 in a published network.
        capsule_dim: The size of a class capsule: 8, or 16 in a published network.
    """
    check_channels_last()
    check_choice("head", head, HEADS)
    recipe = get_recipe(recipe)
    routing_options = _routing_options(head, routing, iterations, similarity, decoder)
    sizes = _capsule_sizes(head, primary_dim=primary_dim, capsule_dim=capsule_dim)
    if dataset is not None:
        preset = get_preset(dataset)
        input_shape = input_shape or preset.shape
        if class_names is None and num_classes in (None, len(preset.class_names)):
            class_names = preset.class_names
        if input_shape[-1] == preset.shape[-1]:
            mean = preset.mean if mean is None else mean
            std = preset.std if std is None else std
    has_windows = HEADS[head].has_windows
    shape = _checked_shape(input_shape or (_DEFAULT_WINDOW_INPUT if has_windows else None))
    if HEADS[head].whole_network and (backbone != "paper" or depth is not None):
        raise InputError(f"{head!r} has no backbone. Leave out `backbone` and `depth`.")
    if window is not None and head != "ps_window":
        raise InputError(f"`window` is for the 'ps_window' head, not {head!r}. Leave it out.")
    if any_angle and not has_windows:
        raise InputError(f"`any_angle` is for a window head, not {head!r}. Use 'ps_window'.")
    window = _DEFAULT_WINDOW if window is None else window
    trunk = get_backbone(backbone, shape, backbone_weights, depth, has_windows)
    if trunk.mean is not None:
        mean, std = trunk.mean, trunk.std
    info: dict[str, Any] = {
        "head": head,
        "dataset": dataset,
        "class_names": _checked_names(class_names, num_classes, 1 if has_windows else 2),
        "input_shape": list(shape),
        "resize": "cover",
        "threshold": DEFAULT_THRESHOLD,
        "recipe": asdict(recipe),
        "decoder": decoder,
        **sizes,
        **routing_options,
        "routing": routing.name if isinstance(routing, Routing) else routing_options["routing"],
        "backbone": trunk.name,
        "depth": depth,
        "pretrained_layers": list(trunk.pretrained_layers),
        "muon_layers": list(trunk.muon_layers),
    }
    if has_windows:
        info["window"] = window if head == "ps_window" else 1
        info["turns"] = _TURNS if any_angle else 0
    if has_windows or trunk.name != "paper":
        info["grid"] = {"stride": trunk.stride, "offset": trunk.offset}
        info["grid"]["object_size"] = trunk.object_size
    trained = None
    if weights is not None:
        check_choice("weights", weights, ["pretrained"])
        wanted, (info, trained) = info, read_pretrained(head, dataset)
        _check_pretrained_fits(info, wanted)
        if isinstance(routing, Routing) and routing != KMeansRouting():
            raise InputError("The pretrained weights have another routing. Use `with_routing`.")
        recipe = Recipe(**info["recipe"])
        mean, std = info.pop("mean"), info.pop("std")

    with precision_scope(precision):
        normalization = PixelNormalization(
            _per_channel("mean", 0.5 if mean is None else mean, shape[2]),
            _per_channel("std", 0.25 if std is None else std, shape[2]),
            info,
            name="normalization",
        )
        if min(normalization.std) <= 0:
            raise InputError(f"`std` must be above zero. Received: {std!r}")
        count = len(info["class_names"])
        spec = NetworkSpec(
            count,
            shape,
            normalization,
            recipe,
            routing_options,
            decoder,
            trunk,
            window,
            total_steps,
            **sizes,
        )
        images = keras.Input(
            shape if HEADS[head].whole_network else (None, None, shape[2]),
            dtype="float32",
            name="images",
        )
        model = keras.Model(images, HEADS[head](images, spec), name=head)
    trunk.load_weights(model)
    # Scaled here and not in the forward pass, so weights mean the same under any such scale.
    kernel = model.get_layer(HEADS[head].first_layer).kernel
    kernel.assign(kernel * recipe.head_scale(head, info["routing"]))
    if trained is not None:
        assign_by_name(model, trained)
    compile_model(model, recipe, total_steps, learning_rate, jit_compile, steps_per_execution)
    follow_class_order(model, is_trained=trained is not None)
    return model


def _routing_options(
    head: str, routing: str | Routing | None, iterations: int, similarity: str, decoder: bool
) -> dict[str, Any]:
    traits = HEADS[head]
    if not traits.routing:
        if routing is not None or decoder:
            raise InputError(
                f"The {head!r} head has no capsules, so it takes no routing and no decoder. Leave "
                f"them out, or use one of: {', '.join(CAPSULE_HEADS)}."
            )
        return {"routing": None, "iterations": None, "similarity": None}
    if decoder and (traits.has_windows or not traits.has_vector_capsules):
        raise InputError(f"The {head!r} head takes no decoder. Leave it out, or use 'ps'.")
    if not traits.has_vector_capsules and (routing not in (None, head) or similarity != "dot"):
        raise InputError(f"The {head!r} head has EM routing. Leave out `routing` and `similarity`.")
    if isinstance(routing, Routing) and (iterations, similarity) != (3, "dot"):
        raise InputError(
            "A `Routing` object has its own `iterations` and `similarity`. Give them to it, and "
            "leave them out here."
        )
    return {
        "routing": routing or traits.routing,
        "iterations": iterations,
        "similarity": similarity,
    }


def _capsule_sizes(head: str, **sizes: int | None) -> dict[str, int]:
    given = {name: size for name, size in sizes.items() if size is not None}
    for name, size in given.items():
        check_count(name, size)
        if HEADS[head].has_windows or not HEADS[head].has_vector_capsules:
            raise InputError(f"The {head!r} head takes no `{name}`. Leave it out, or use 'ps'.")
    return {name: int(size) for name, size in given.items()}


def _check_pretrained_fits(info: dict[str, Any], wanted: dict[str, Any]) -> None:
    fixed = ("class_names", "input_shape", "routing", "iterations", "similarity", "decoder")
    clashes = [key for key in fixed if wanted[key] != info[key]]
    usual = {"primary_dim": 32, "capsule_dim": 8}
    clashes += [key for key, size in usual.items() if wanted.get(key, size) != size]
    if wanted["backbone"] != "paper" or wanted["depth"] not in (None, 3):
        clashes.append("backbone")
    if wanted["recipe"]["name"] != info["recipe"]["name"]:
        clashes.append("recipe")
    if clashes:
        raise InputError(
            f"The pretrained weights were trained with another {', '.join(clashes)}. Leave that "
            "out, or fine-tune with `keras-pscaps train --from`."
        )


def _checked_shape(input_shape: Sequence[int] | None) -> tuple[int, int, int]:
    if input_shape is None or len(input_shape) != 3:
        raise InputError(
            "Give `dataset`, or `num_classes` and `input_shape=(height, width, channels)`. "
            f"Received: input_shape={input_shape!r}"
        )
    for name, size in zip(("height", "width", "channels"), input_shape, strict=True):
        check_count(f"input_shape {name}", size)
    return int(input_shape[0]), int(input_shape[1]), int(input_shape[2])


def _checked_names(
    class_names: Sequence[str] | None, num_classes: int | None, fewest: int
) -> list[str]:
    if class_names is None:
        check_count("num_classes", num_classes, minimum=fewest)
        return [str(index) for index in range(num_classes or 0)]
    names = [str(name) for name in class_names]
    if (
        num_classes not in (None, len(names))
        or len(set(names)) != len(names)
        or len(names) < fewest
    ):
        raise InputError(
            f"`class_names` must give each of at least {fewest} classes its own name. "
            f"Received: num_classes={num_classes}, class_names={names}"
        )
    return names


def _per_channel(name: str, value: float | Sequence[float], channels: int) -> list[float]:
    if np.size(value) not in (1, channels):
        raise InputError(f"`{name}` takes one number or {channels}. Received: {value!r}")
    return np.broadcast_to(np.ravel(value), channels).tolist()
