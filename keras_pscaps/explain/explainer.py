"""The maps at feature-map size, in `keras.ops`, so that Python and the SavedModel share them."""

import keras
from keras import ops

from keras_pscaps import routing
from keras_pscaps.backends import Tensor, pullback
from keras_pscaps.errors import InputError
from keras_pscaps.layers import Capsule, PrimaryCapsReshape
from keras_pscaps.models.backbones.paper import FEATURES
from keras_pscaps.models.heads import SCORES
from keras_pscaps.models.info import find_layers

# A map whose range is under this share of its size is flat, up to rounding.
_FLAT = 1e-5


def has_couplings(model: keras.Model) -> bool:
    """Whether one capsule layer routes straight from positions to classes."""
    return len(find_layers(model, Capsule)) == len(find_layers(model, PrimaryCapsReshape)) == 1


class Explainer:
    """Maps images to `scores`, a `heatmap` (B, h, w) and `class_maps` (B, h, w, classes).

    They come from the couplings, as ProbAM and each position's share of each class, or from
    Grad-CAM, where the heatmap is the top class's map.
    """

    def __init__(self, model: keras.Model, grad_cam: bool = False) -> None:
        self.uses_couplings = has_couplings(model) and not grad_cam
        images = model.inputs[0]
        if self.uses_couplings:
            self._capsules = find_layers(model, Capsule)[0]
            features = find_layers(model, PrimaryCapsReshape)[0].input
            self._trunk = keras.Model(images, [features, self._capsules.input])
            return
        features = _last_feature_map(model)
        last = model.layers[-1]
        # A saturated sigmoid has no gradient, so Grad-CAM starts from the logits.
        sigmoid = last.name == SCORES and isinstance(last, keras.layers.Activation)
        self._activation = ops.sigmoid if sigmoid else lambda scores: scores
        self._trunk = keras.Model(images, features)
        self._head_needs_images = any(
            tensor is images
            for layer in model.layers[2:]
            for tensor in keras.tree.flatten(layer.input)
        )
        self._head = keras.Model(
            [features, images] if self._head_needs_images else features,
            last.input if sigmoid else model.outputs[0],
        )

    def __call__(self, images: Tensor) -> dict[str, Tensor]:
        return self._from_couplings(images) if self.uses_couplings else self._grad_cam(images)

    def _from_couplings(self, images: Tensor) -> dict[str, Tensor]:
        features, primary = self._trunk(images, training=False)
        capsules, couplings = self._capsules.route(primary)
        scores = routing.length(capsules)
        agreement = self._capsules.votes(primary).agreement(routing.direction(capsules))
        shares = couplings * ops.transpose(agreement, (0, 2, 1))
        batch, height, width, _ = ops.shape(features)

        def by_position(values: Tensor) -> Tensor:
            return ops.sum(ops.reshape(values, (batch, height, width, -1, scores.shape[-1])), 3)

        return {
            "scores": scores,
            "heatmap": ops.sum(by_position(couplings * scores[:, None, :]), axis=-1),
            "class_maps": by_position(ops.relu(shares)),
        }

    def _grad_cam(self, images: Tensor) -> dict[str, Tensor]:
        def head(features: Tensor) -> Tensor:
            inputs = [features, images] if self._head_needs_images else features
            return ops.cast(self._head(inputs, training=False), "float32")

        features = ops.cast(self._trunk(images, training=False), "float32")
        outputs, backward = pullback(head, features)
        count = outputs.shape[-1]
        selectors = ops.eye(count)
        weights = [
            ops.mean(backward(ops.ones_like(outputs) * selectors[index]), axis=(1, 2))
            for index in range(count)
        ]
        maps = ops.relu(ops.einsum("bhwc,bcm->bhwm", features, ops.stack(weights, axis=-1)))
        top = ops.one_hot(ops.argmax(outputs, axis=-1), count)
        return {
            "scores": self._activation(outputs),
            "heatmap": ops.sum(maps * top[:, None, None, :], axis=-1),
            "class_maps": maps,
        }


def _last_feature_map(model: keras.Model) -> Tensor:
    named = [layer for layer in model.layers if layer.name == FEATURES]
    spatial = [layer for layer in model.layers if len(getattr(layer.output, "shape", ())) == 4]
    if not spatial:
        raise InputError(f"{model.name!r} has no feature map (batch, height, width, channels).")
    return (named or spatial)[-1].output


def enlarge(maps: Tensor, images: Tensor) -> Tensor:
    """Resizes (B, h, w, K) bilinearly to the images' size."""
    return ops.image.resize(maps, tuple(ops.shape(images)[1:3]), data_format="channels_last")


def enlarge_to_unit_range(heatmap: Tensor, images: Tensor) -> Tensor:
    """Resizes (B, h, w) to the images' size and stretches each over 0..1. A flat map gives 0."""
    heatmap = enlarge(ops.cast(heatmap, "float32")[..., None], images)[..., 0]
    low = ops.min(heatmap, axis=(1, 2), keepdims=True)
    span = ops.max(heatmap, axis=(1, 2), keepdims=True) - low
    flat = span <= _FLAT * ops.abs(low)
    return ops.clip(ops.where(flat, 0.0, (heatmap - low) / ops.where(flat, 1.0, span)), 0, 1)
