"""The ResNets' ImageNet weights: Ross Wightman's, from timm, under the Apache 2.0 licence."""

from pathlib import Path

import keras

from keras_pscaps.errors import InputError
from keras_pscaps.files import PathLike

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
_FILE = "model.safetensors"
_REVISIONS = {
    "resnet18": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "resnet50": "767268603ca0cb0bfe326fa87277f19c419566ef",
}
_REMEDY = (
    "Give its path with --backbone-weights (`backbone_weights`). Or use --backbone paper, which "
    "needs no download."
)
_NORM_WEIGHTS = ("weight", "bias", "running_mean", "running_var")


def find_weights(network: str, weights: PathLike) -> Path:
    """A ResNet's file: the one that the user named or, for `"imagenet"`, the publisher's."""
    if weights == "imagenet":
        return download(f"timm/{network}.a1_in1k", _REVISIONS[network])
    return given_weights(weights)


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


def assign_weights(model: keras.Model, file: Path, sources: dict[str, str], network: str) -> None:
    """Fills each of our layers from the PyTorch module that `sources` names for it."""
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        stored = load_file(file)
        for name, source in sources.items():
            layer = model.get_layer(name)
            if isinstance(layer, keras.layers.Conv2D):
                kernel = stored[f"{source}.weight"].transpose(2, 3, 1, 0)
                is_grey = layer.kernel.shape[2] == 1
                layer.set_weights([kernel.sum(axis=2, keepdims=True) if is_grey else kernel])
            else:
                layer.set_weights([stored[f"{source}.{part}"] for part in _NORM_WEIGHTS])
    except (SafetensorError, KeyError, ValueError) as error:
        raise InputError(
            f"{file} does not hold the weights of a {network} ({str(error)[:120]}). Give the "
            f"{_FILE} of timm/{network}.a1_in1k, or delete this file if it is a damaged download."
        ) from error
