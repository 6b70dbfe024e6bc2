"""The backbones' ImageNet weights: Ross Wightman's, from timm, under the Apache 2.0 licence."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import keras
import numpy as np

from keras_pscaps.backends import Tensor
from keras_pscaps.errors import InputError
from keras_pscaps.files import PathLike
from keras_pscaps.models.backbones.base import Backbone

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
_FILE = "model.safetensors"
_MOBILENET = "timm/mobilenetv3_large_100.ra_in1k", "96f46a1c52932f27492dff66c72378eb99b443a7"
_SOURCES = {
    "mobilenet": _MOBILENET,
    "mobilenet_twin": _MOBILENET,
    "resnet18": ("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf"),
    "resnet50": ("timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef"),
}
_REMEDY = (
    "Give its path with --backbone-weights (`backbone_weights`). Or use --backbone paper, which "
    "needs no download."
)
_NORM_WEIGHTS = ("weight", "bias", "running_mean", "running_var")


Adapter = Callable[[Mapping[str, np.ndarray]], Mapping[str, np.ndarray]]


def pretrained_backbone(
    untrained: Backbone,
    features: Callable[[Tensor], Tensor],
    channels: int,
    weights: PathLike,
    sources: dict[str, str],
    adapted: Adapter = dict,
) -> Backbone:
    """`untrained` with `features` and `weights`, unless those are `"random"`.

    `sources` names the publisher's module for each of our layers.
    """
    name = untrained.name
    if channels not in (1, 3):
        raise InputError(f"{name} takes grey or colour images, not {channels} channels.")
    if weights == "random":
        return untrained
    file = find_weights(name, weights)
    return replace(
        untrained,
        features=features,
        mean=MEAN if channels == 3 else MEAN[1:2],
        std=STD if channels == 3 else STD[1:2],
        pretrained_layers=[layer for layer in sources if "conv" in layer],
        load_weights=partial(_assign_weights, file, sources, name, adapted),
    )


def find_weights(network: str, weights: PathLike) -> Path:
    """The file that the user named or, for `"imagenet"`, the publisher's."""
    return download(*_SOURCES[network]) if weights == "imagenet" else given_weights(weights)


def given_weights(file: PathLike) -> Path:
    if not (path := Path(file).expanduser()).is_file():
        raise InputError(
            f"There is no file {path}. For --backbone-weights give a .safetensors file, "
            "imagenet or random."
        )
    return path


def download(repository: str, revision: str, remedy: str = _REMEDY) -> Path:
    """A repository's weights at one commit. Once they are in the cache, no network is needed."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, _FILE, revision=revision))
    except Exception as error:  # the client passes on the errors of whichever HTTP library it has
        raise InputError(
            f"The weights of {repository} could not be downloaded ({type(error).__name__}). On "
            f"another machine, save https://huggingface.co/{repository}/resolve/{revision}/{_FILE} "
            f"and copy it to any folder here. {remedy}"
        ) from error


def _assign_weights(
    file: Path, sources: dict[str, str], network: str, adapted: Adapter, model: keras.Model
) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        stored = adapted(load_file(file))
        for name, source in sources.items():
            layer = model.get_layer(name)
            if isinstance(layer, keras.layers.Conv2D):
                kernel = stored[f"{source}.weight"].transpose(2, 3, 1, 0)
                is_grey = layer.kernel.shape[2] == 1
                layer.set_weights([kernel.sum(axis=2, keepdims=True) if is_grey else kernel])
            elif isinstance(layer, keras.layers.DepthwiseConv2D):
                layer.set_weights([stored[f"{source}.weight"].transpose(2, 3, 0, 1)])
            else:
                layer.set_weights([stored[f"{source}.{part}"] for part in _NORM_WEIGHTS])
    except (SafetensorError, KeyError, ValueError) as error:
        raise InputError(
            f"{file} does not hold the weights of a {network} ({str(error)[:120]}). Give the "
            f"{_FILE} of {_SOURCES[network][0]}, or delete this file if it is a damaged download."
        ) from error
