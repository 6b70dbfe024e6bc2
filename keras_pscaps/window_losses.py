"""The losses that train a detector's windows on boxes."""

from dataclasses import asdict
from typing import Any, NamedTuple

import keras
from keras import ops

from keras_pscaps.backends import Tensor, serializable
from keras_pscaps.windows import BOX_NUMBERS, IGNORED, WindowGrid


def _like_steps(pairs: Tensor) -> Tensor:
    """(B, K, 2) as (B, 2, 1, K). Broadcasting over a last axis of two is slow on a CPU."""
    return ops.swapaxes(pairs, 1, 2)[:, :, None]


class _Scene(NamedTuple):
    """A batch's N windows and K objects. `steps` (B, 2, N, K) lead from each window to each."""

    scores: Tensor
    numbers: Tensor
    steps: Tensor
    sides: Tensor
    labels: Tensor

    @classmethod
    def of(cls, objects: Tensor, windows: Tensor, grid: WindowGrid) -> "_Scene":
        batch, height, width, _ = ops.shape(windows)
        windows = ops.reshape(windows, (batch, height * width, windows.shape[-1]))
        index = ops.arange(height * width)
        places = ops.cast(ops.stack([index % width, index // width], axis=0), "float32")
        centres = (objects[..., :2] + objects[..., 2:4]) / 2
        return cls(
            windows[..., :-BOX_NUMBERS],
            windows[..., -BOX_NUMBERS:],
            _like_steps(centres) - (grid.offset + grid.stride * places)[None, :, :, None],
            ops.maximum(objects[..., 2:4] - objects[..., :2], 1.0),
            objects[..., 4],
        )

    def within(self, chosen: Tensor) -> Tensor:
        """Marks the windows that lie in the box of any chosen object."""
        inside = ops.all(2 * ops.abs(self.steps) < _like_steps(self.sides), axis=1)
        return ops.any(ops.logical_and(inside, chosen[:, None]), axis=-1)

    def classes(self, owner: Tensor) -> Tensor:
        """Each window's owner's class, one-hot as `owner` is."""
        numbers = ops.cast(ops.maximum(self.labels, 0), "int32")
        return ops.matmul(owner, ops.one_hot(numbers, self.scores.shape[-1]))

    def box_errors(self, owner: Tensor, grid: WindowGrid) -> Tensor:
        sides = ops.matmul(owner, self.sides)
        steps = ops.swapaxes(ops.sum(owner[:, None] * self.steps, axis=-1), 1, 2)
        misplaced = self.numbers[..., :2] * grid.step_unit - steps
        missized = self.numbers[..., 2:] - ops.log(sides / grid.object_size)
        return ops.sum(2 * ops.abs(misplaced) / sides + ops.abs(missized), axis=-1)


@serializable
class VoteLoss(keras.losses.Loss):
    """Teaches every place on an object to vote for that object's class and its whole box.

    An object holds the places in the ellipse within its box, and where two overlap, the nearer one
    does. The rest of its box teaches nothing. Labels and arguments are those of `WindowLoss`.
    """

    def __init__(
        self, stride: int, offset: float, object_size: float, name: str = "vote_loss", **kwargs: Any
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.grid = WindowGrid(stride, offset, object_size)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        scene = _Scene.of(y_true, y_pred, self.grid)
        spans, is_object = ops.maximum(scene.sides, self.grid.narrowest_voters), scene.labels >= 0
        radii = ops.sum(ops.square(2 * scene.steps / _like_steps(spans)), axis=1)
        radii = ops.where(is_object[:, None], radii, 4.0)
        owner = ops.one_hot(ops.argmin(radii, axis=-1), ops.shape(scene.labels)[1])
        radius = ops.min(radii, axis=-1)
        # A small object has fewer places, so each weighs more. Those at its rim are the least sure.
        smallness = self.grid.object_size * ops.rsqrt(ops.prod(ops.matmul(owner, spans), axis=-1))
        weights = ops.where(radius < 1, smallness * (1.5 - radius), 0.0)
        unknown = scene.within(ops.logical_or(is_object, ops.equal(scene.labels, IGNORED)))
        is_empty = ops.cast(ops.logical_and(radius >= 1, ops.logical_not(unknown)), "float32")
        named = ops.log(ops.sum(scene.classes(owner) * scene.scores, axis=-1) + 1e-7)
        nothing = ops.log(ops.relu(1 - ops.sum(scene.scores, axis=-1)) + 1e-6)
        # Telling like classes apart is the slowest thing to learn, so it counts twice.
        named += named - ops.log(ops.sum(scene.scores, axis=-1) + 1e-7)
        loss = weights * (scene.box_errors(owner, self.grid) - named) - is_empty * nothing
        return ops.sum(loss, axis=1) / ops.maximum(ops.mean(ops.sum(weights, axis=1)), 1.0)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **asdict(self.grid)}


@serializable
class WindowLoss(keras.losses.Loss):
    """A focal loss on every window's scores, and an L1 loss on the boxes of those near an object.

    A window's target score falls as a Gaussian of its distance from the nearest object's centre,
    from 1 at that object's own nearest window. The sum is divided by that of the targets.

    Labels are (B, K, 5): left, top, right, bottom and the class, in the image's pixels. A class of
    -1 pads the list, and -2 marks a region in which a score is neither right nor wrong.
    Predictions are (B, H, W, classes + 4).

    Args:
        stride: See `WindowGrid`.
        offset: Likewise.
        object_size: Likewise.
        spread: The Gaussian's deviation, as a share of the object's side.
        box_weight: The factor on the loss of the boxes.
        class_weight: The factor on a further loss near each object: the cross-entropy of its
            class's share of the window's scores. It speeds up telling like classes apart.
        least_deviation: The Gaussian's deviation is never below this many pixels, nor below 0.4 of
            the stride. A higher floor gives a small object more windows, and so more weight.
    """

    def __init__(
        self,
        stride: int,
        offset: float,
        object_size: float,
        spread: float = 0.12,
        box_weight: float = 1.0,
        name: str = "window_loss",
        class_weight: float = 0.0,
        least_deviation: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.grid = WindowGrid(stride, offset, object_size)
        self.spread = spread
        self.box_weight = box_weight
        self.class_weight = class_weight
        self.least_deviation = least_deviation

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        scene = _Scene.of(y_true, y_pred, self.grid)
        scores, labels = scene.scores, scene.labels
        floor = max(self.least_deviation, 0.4 * self.grid.stride)
        deviations = _like_steps(ops.maximum(self.spread * scene.sides, floor))
        distances = ops.sum(ops.square(scene.steps / deviations), axis=1)
        nearness = ops.exp((ops.min(distances, axis=1, keepdims=True) - distances) / 2)
        nearness = nearness * ops.cast(labels >= 0, "float32")[:, None]
        target = ops.max(nearness, axis=-1)
        owner = ops.one_hot(ops.argmax(nearness, axis=-1), ops.shape(labels)[1])
        wanted = scene.classes(owner) * target[..., None]

        counted = ops.where(scene.within(ops.equal(labels, IGNORED)), target, 1.0)
        entropy = -wanted * ops.log(scores + 1e-4) - (1 - wanted) * ops.log(1 - scores + 1e-4)
        focal = counted * ops.sum(ops.square(wanted - scores) * entropy, axis=-1)
        box = target * scene.box_errors(owner, self.grid)
        mass = ops.maximum(ops.mean(ops.sum(target, axis=1)), 1.0)
        loss = focal + self.box_weight * box
        if self.class_weight:
            shares = (scores + 1e-2) / ops.sum(scores + 1e-2, axis=-1, keepdims=True)
            loss = loss - self.class_weight * ops.sum(wanted * ops.log(shares), axis=-1)
        return ops.sum(loss, axis=1) / mass

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            **asdict(self.grid),
            "spread": self.spread,
            "box_weight": self.box_weight,
            "class_weight": self.class_weight,
            "least_deviation": self.least_deviation,
        }
