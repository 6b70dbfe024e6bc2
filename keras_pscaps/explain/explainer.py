"""The maps at feature-map size, in `keras.ops`, so that Python and the SavedModel share them."""

import keras
import numpy as np
from keras import activations, layers, ops

from keras_pscaps.backends import Tensor, map_rows, pullback
from keras_pscaps.errors import InputError
from keras_pscaps.explain.couplings import find_stack, weights_of_places
from keras_pscaps.layers import BestWindow, Capsule, TurnedCopies
from keras_pscaps.models.backbones.base import FEATURES
from keras_pscaps.models.info import info_or_defaults
from keras_pscaps.models.parts import check_model, find_layers, image_shape
from keras_pscaps.models.tracing import Step, inner_layers, trace
from keras_pscaps.windows import BOX_NUMBERS

# A map whose range is under this share of its size is flat, up to rounding.
_FLAT = 1e-5
_TRIAL_SIDE = 96


def has_couplings(model: keras.Model) -> bool:
    """Whether capsule layers route, one after another, from the positions of a feature map."""
    if has_windows(model) or not any(isinstance(each, Capsule) for each in inner_layers(model)):
        return False
    shape = info_or_defaults(model).get("input_shape", image_shape(model))
    # oneDNN takes far longer over one image than over two.
    blank = np.zeros((2, *(size or _TRIAL_SIDE for size in shape)), "float32")
    stack = find_stack(trace(model, ops.convert_to_tensor(blank))[1])
    if stack is None or len(stack.features.shape) < 4:
        return False
    return (
        None in image_shape(model) or bool(stack.slid) or tuple(stack.features.shape[1:3]) != (1, 1)
    )


def has_windows(model: keras.Model) -> bool:
    return bool(find_layers(model, BestWindow))


def require_upright(model: keras.Model, map_name: str) -> None:
    if find_layers(model, TurnedCopies):
        raise InputError(
            f"{map_name} needs one feature map an image, and an any-angle model has one for each "
            "turn. Use `class_maps`."
        )


class Explainer:
    """Maps images to `scores`, a `heatmap` (B, h, w) and `class_maps` (B, h, w, classes).

    They come from the couplings, as ProbAM and each position's share of each class; from a window
    head's own scores; or from Grad-CAM, where the heatmap is the top class's map.
    """

    def __init__(self, model: keras.Model, grad_cam: bool = False) -> None:
        check_model(model)
        if grad_cam:
            require_upright(model, "Grad-CAM")
        self._model = model
        self.uses_couplings = has_couplings(model) and not grad_cam
        self._uses_windows = has_windows(model) and not grad_cam

    def __call__(self, images: Tensor) -> dict[str, Tensor]:
        scores, steps = trace(self._model, images)
        if self._uses_windows:
            windows = next(step.inputs for step in steps if isinstance(step.layer, BestWindow))
            maps = windows[..., :-BOX_NUMBERS]
            return {"scores": scores, "heatmap": ops.max(maps, -1), "class_maps": maps}
        if not (stack := self.uses_couplings and find_stack(steps)):
            return self._grad_cam(images, scores, steps)
        heatmap, maps = weights_of_places(stack, 2)
        if not stack.gives_scores or maps.shape[-1] != scores.shape[-1]:
            return self._grad_cam(images, scores, steps) | {"heatmap": heatmap}
        return {"scores": scores, "heatmap": heatmap, "class_maps": maps}

    def _grad_cam(self, images: Tensor, scores: Tensor, steps: list[Step]) -> dict[str, Tensor]:
        cut = _last_feature_map(steps, self._model.name)
        last = next((place for place, step in enumerate(steps) if step.outputs is scores), None)

        def head(features: Tensor) -> Tensor:
            def replace(place: int, step: Step) -> Tensor:
                if place == cut:
                    return ops.cast(features, step.outputs.dtype)
                return _logits(step) if place == last else step.outputs

            return ops.cast(trace(self._model, images, replace, steps[: cut + 1])[0], "float32")

        features = ops.cast(steps[cut].outputs, "float32")
        outputs, backward = pullback(head, features)
        weights = map_rows(
            lambda selector: ops.mean(backward(ops.ones_like(outputs) * selector), axis=(1, 2)),
            ops.eye(outputs.shape[-1]),
        )
        maps = ops.relu(ops.einsum("bhwc,mbc->bhwm", features, weights))
        top = ops.one_hot(ops.argmax(outputs, axis=-1), outputs.shape[-1])
        return {
            "scores": scores,
            "heatmap": ops.sum(maps * top[:, None, None, :], axis=-1),
            "class_maps": maps,
        }


def _last_feature_map(steps: list[Step], name: str) -> int:
    spatial = [i for i, step in enumerate(steps) if len(getattr(step.outputs, "shape", ())) == 4]
    if not spatial:
        raise InputError(f"{name!r} has no feature map (batch, height, width, channels).")
    return ([i for i in spatial if steps[i].layer.name == FEATURES] or spatial)[-1]


def _logits(step: Step) -> Tensor:
    """The last step without its sigmoid or softmax, which has no gradient once it is sure."""
    last = step.layer
    saturates = getattr(last, "activation", None) in (activations.sigmoid, activations.softmax)
    if isinstance(last, layers.Softmax) or (saturates and isinstance(last, layers.Activation)):
        return step.inputs
    if saturates and isinstance(last, layers.Dense):
        return ops.add(ops.matmul(step.inputs, last.kernel), last.bias if last.use_bias else 0)
    return step.outputs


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
