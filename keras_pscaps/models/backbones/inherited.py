"""The backbone of a trained model, for a new model that fine-tunes it."""

import keras

from keras_pscaps.backends import Tensor
from keras_pscaps.layers import PixelNormalization, TurnedCopies
from keras_pscaps.models.backbones.base import FEATURES, Backbone
from keras_pscaps.models.info import model_info
from keras_pscaps.models.parts import replay


def backbone_of(model: keras.Model) -> Backbone:
    """The same layers, newly made and with the same names. It needs no download."""
    info = model_info(model)
    trunk = keras.Model(model.inputs[0], model.get_layer(FEATURES).output)

    def call_copy(layer: keras.Layer, *args: Tensor, **kwargs: Tensor) -> Tensor:
        if isinstance(layer, PixelNormalization | TurnedCopies):
            return args[0]
        # Without its dtype, the copy takes the new model's precision.
        config = {key: value for key, value in layer.get_config().items() if key != "dtype"}
        return type(layer).from_config(config)(*args, **kwargs)

    return Backbone(
        lambda pixels: replay(trunk, pixels, call_copy, into_nested=False),
        name=info["backbone"],
        pretrained_layers=info["pretrained_layers"],
        muon_layers=info["muon_layers"],
        **info["grid"],
    )
