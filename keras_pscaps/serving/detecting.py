"""`detect` in TensorFlow ops, for exports. Each step follows its twin in `detection/`."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from keras_pscaps.backends import Tensor, with_constant_weights
from keras_pscaps.data.photo_pool import BEYOND
from keras_pscaps.detection import peaks, scales, tiles
from keras_pscaps.models.info import model_info
from keras_pscaps.models.windows import window_maps
from keras_pscaps.windows import WindowGrid

MOST_OBJECTS = 3000
# The graph has no tiles, so it leaves out the levels that would take more than about 2 GiB.
MOST_SEARCHED_PIXELS = 12_000_000


class Finds(NamedTuple):
    labels: Tensor
    scores: Tensor
    boxes: Tensor
    levels: Tensor

    def rows(self, rows: Tensor) -> "Finds":
        return Finds(*(tf.gather(values, rows) for values in self))

    def where(self, wanted: Tensor) -> "Finds":
        return self.rows(tf.where(wanted)[:, 0])


class GraphDetector:
    def __init__(self, model: keras.Model) -> None:
        maps, self.info = window_maps(model), model_info(model)
        self.grid = WindowGrid(**self.info["grid"])
        self.channels = model.inputs[0].shape[-1]

        def windows(image: Tensor) -> Tensor:
            return peaks.best_class(maps(image[None], training=False))[0]

        # One function, so that every endpoint shares one copy of the weights.
        spec = tf.TensorSpec((None, None, self.channels))
        self._windows = tf.function(with_constant_weights(windows, model), [spec], autograph=False)

    def batch(self, items: Tensor, to_image: Callable[[Tensor], Tensor]) -> dict[str, Tensor]:
        """Each image's objects, best first, padded to the longest list with a label of -1."""

        def padded(item: Tensor) -> tuple[Tensor, ...]:
            labels, scores, boxes, _ = self._find(to_image(item))
            rest = [0, MOST_OBJECTS - tf.size(labels)]
            labels = tf.pad(labels, [rest], constant_values=-1)
            return labels, tf.pad(scores, [rest]), tf.pad(boxes, [rest, [0, 0]])

        specs = (
            tf.TensorSpec([MOST_OBJECTS], tf.int32),
            tf.TensorSpec([MOST_OBJECTS]),
            tf.TensorSpec([MOST_OBJECTS, 4]),
        )
        found = tf.map_fn(padded, items, parallel_iterations=1, fn_output_signature=specs)
        count = tf.math.count_nonzero(found[0] >= 0, axis=1, dtype=tf.int32)
        labels, scores, boxes = (x[:, : tf.maximum(tf.reduce_max(count), 0)] for x in found)
        points = (boxes[..., :2] + boxes[..., 2:]) / 2
        return {
            "labels": labels,
            "scores": scores,
            "points": points,
            "boxes": boxes,
            "count": count,
        }

    def _find(self, image: Tensor) -> Finds:
        plan = self.info.get("plan", {})
        trained, size = plan.get("scale", 1.0), tf.cast(tf.shape(image)[:2], tf.float64)
        factors, needed = _pyramid(size, trained, plan.get("photo_side"))
        count = tf.math.count_nonzero(
            tf.reduce_prod(size) * factors**2 <= MOST_SEARCHED_PIXELS, dtype=tf.int32
        )
        tf.debugging.Assert(count > 0, ["This image is too large to search. Scale it down."])

        def goes_on(level: Tensor, found: Finds) -> Tensor:
            at = tf.minimum(level, count - 1)
            is_doubtful = (found.levels == level - 1) & (found.scores >= scales.DOUBTFUL_SCORE)
            is_spent = ~needed[at] & ~tf.reduce_any(is_doubtful)
            is_sure = tf.reduce_any(found.scores > scales.SURE_SCORE)
            is_too_fine = factors[at] > trained * scales.TOLERATED
            return (level < count) & ~(is_spent & (is_sure | is_too_fine))

        def search(level: Tensor, found: Finds) -> tuple[Tensor, Finds]:
            new = self._search(image, factors[level], level)
            return level + 1, Finds(*(tf.concat(pair, 0) for pair in zip(found, new, strict=True)))

        none = Finds(tf.zeros(0, tf.int32), tf.zeros(0), tf.zeros((0, 4)), tf.zeros(0, tf.int32))
        shapes = Finds(*(tf.TensorShape([None, *part.shape[1:]]) for part in none))
        _, found = tf.while_loop(goes_on, search, (0, none), (tf.TensorShape([]), shapes), 1)
        found = _merged(found, count)
        return found.where(found.scores >= self.info["threshold"])

    def _search(self, image: Tensor, factor: Tensor, level: Tensor) -> Finds:
        whole = tf.shape(image)[:2]
        size = tf.cast(tf.maximum(tf.round(tf.cast(whole, tf.float64) * factor), 1), tf.int32)
        pixels = tf.round(tf.image.resize(image, size, antialias=True))
        rest = -size % math.lcm(tiles.ALIGNMENT, self.grid.stride)
        pixels = tf.pad(pixels, [[0, rest[0]], [0, rest[1]], [0, 0]], constant_values=BEYOND)
        cells = -(-size // self.grid.stride)
        windows = self._windows(pixels)[: cells[0], : cells[1]]

        scores = windows[..., 0]
        around = tf.nn.max_pool2d(scores[None, ..., None], 3, 1, "SAME")[0, ..., 0]
        least = min(self.info["threshold"], scales.DOUBTFUL_SCORE)
        places = tf.where(scores >= tf.maximum(around, least))
        best = tf.gather_nd(windows, places)
        centres = self.grid.offset + self.grid.stride * tf.cast(places[:, ::-1], tf.float32)
        centres += self.grid.step_unit * best[:, 2:4]
        halves = self.grid.object_size / 2 * tf.exp(tf.clip_by_value(best[:, 4:], -8, 8))
        edges, whole_edges = (tf.cast(tf.tile(s[::-1], [2]), tf.float32) for s in (size, whole))
        boxes = tf.clip_by_value(tf.concat([centres - halves, centres + halves], 1), 0, edges)
        labels = tf.cast(best[:, 1], tf.int32)
        found = Finds(labels, best[:, 0], boxes * whole_edges / edges, 0 * labels + level)
        is_wide = tf.reduce_min(boxes[:, 2:] - boxes[:, :2], axis=1) >= peaks.NARROWEST_BOX
        found = found.where(is_wide)
        return found.rows(
            tf.image.non_max_suppression(
                found.boxes, found.scores, MOST_OBJECTS, peaks.SAME_OBJECT_IOU
            )
        )


def _pyramid(size: Tensor, scale: float, photo_side: float | None) -> tuple[Tensor, Tensor]:
    """Each level's factor, from the coarsest, and whether it is needed."""
    ratio: Any = tf.ones((), tf.float64)
    if photo_side:
        ratio = tf.minimum(photo_side / tf.sqrt(tf.reduce_prod(size)), scales.MOST_ENLARGEMENT)
    octaves = tf.math.log(ratio) / math.log(2)
    octaves *= tf.cast(tf.abs(octaves) > math.log2(scales.TOLERATED), tf.float64)
    lowest, highest = tf.minimum(octaves, 0), tf.maximum(octaves, 0)
    middle = tf.linspace(lowest, highest, 1 + tf.cast(tf.math.ceil(tf.abs(octaves)), tf.int32))
    finer, coarser = scales.extra_levels(scales.SIZES)
    below = lowest - tf.range(coarser, 0, -1, tf.float64)
    every = tf.concat([below, middle, highest + tf.range(1, finer + 1, 1, tf.float64)], 0)
    return scale * 2**every, every <= octaves + finer + math.log2(scales.TOLERATED)


def _merged(found: Finds, level_count: Tensor) -> Finds:
    surplus = tf.maximum(found.scores - scales.DOUBTFUL_SCORE, 0) ** 3
    evidence = tf.math.unsorted_segment_sum(surplus, found.levels, level_count) + 1e-9
    shares = tf.sqrt(evidence / tf.reduce_max(evidence))
    weights = scales.WEAKEST_LEVEL + (1 - scales.WEAKEST_LEVEL) * shares
    scores = found.scores * tf.gather(weights, found.levels)
    return _one_for_each_object(found._replace(scores=scores))


def _one_for_each_object(found: Finds) -> Finds:
    found = found.rows(tf.argsort(-found.scores, stable=True)[:MOST_OBJECTS])
    starts, ends = found.boxes[:, :2], found.boxes[:, 2:]
    areas = tf.reduce_prod(ends - starts, axis=-1)
    sides = tf.minimum(ends[:, None], ends) - tf.maximum(starts[:, None], starts)
    shared = tf.reduce_prod(tf.nn.relu(sides), axis=-1)
    is_same = shared > peaks.SAME_OBJECT_IOU * (areas[:, None] + areas - shared)
    is_part = shared > peaks.PART_SHARE * tf.minimum(areas[:, None], areas)
    claims = tf.cast(is_same | (is_part & (found.levels[:, None] != found.levels)), tf.float32)
    return found.rows(tf.image.non_max_suppression_overlaps(claims, found.scores, MOST_OBJECTS))
