"""`detect` in TensorFlow ops that LiteRT and ONNX have too. It follows `detection/`."""

import math
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from keras_pscaps.backends import Tensor, with_constant_weights
from keras_pscaps.detection import peaks, scales, tiles
from keras_pscaps.detection.keras_network import best_windows
from keras_pscaps.detection.search import Search
from keras_pscaps.errors import InputError
from keras_pscaps.models.info import model_info, pixel_levels
from keras_pscaps.serving.finds import GraphFinds, one_for_each_object
from keras_pscaps.serving.resizing import resized
from keras_pscaps.windows import BEYOND, WindowGrid

MOST_OBJECTS = 20_000
# The graph has no tiles, so it leaves out the levels that would take more than about 2 GiB.
MOST_SEARCHED_PIXELS = 12_000_000
# With fixed shapes, every place in a list costs time whether or not an object fills it.
_FEWEST_FIXED_PLACES = 100
# A level weighs more peaks than there are places, since several may show one object.
_PEAKS_FOR_A_PLACE = 2


class GraphDetector:
    """Its outputs are each image's objects, best first, padded with a label of -1.

    Wherever a limit may have cost an image an object, its `truncated` is 1.
    """

    def __init__(self, model: keras.Model, search: Search) -> None:
        windows, self.search = best_windows(model), search
        info = model_info(model)
        self.grid, self.turns = WindowGrid(**info["grid"]), info["turns"]
        self.framed = tiles.is_framed(info)
        self.most_pixels = MOST_SEARCHED_PIXELS // tiles.pixel_cost(self.turns)
        self.channels = model.inputs[0].shape[-1]
        self._network = with_constant_weights(lambda image: windows(image[None])[0], model)
        # The range is settled on the whole photo, before grey is put around it.
        self.levels = with_constant_weights(lambda x: pixel_levels(model, x[None])[0], model)
        # One function, so that every endpoint shares one copy of the weights.
        spec = tf.TensorSpec((None, None, self.channels))
        self._shared_network = tf.function(self._network, [spec], autograph=False)

    def any_size(self, items: Tensor, to_image: Callable[[Tensor], Tensor]) -> dict[str, Tensor]:
        def padded(item: Tensor) -> tuple[Tensor, ...]:
            found, lost = self._search_pyramid(to_image(item))
            rest = [0, MOST_OBJECTS - tf.size(found.labels)]
            return lost, *(tf.pad(part, [rest, [0, 0]][: part.shape.rank]) for part in found)

        lists = (tf.TensorSpec([MOST_OBJECTS, *x.shape[1:]], x.dtype) for x in GraphFinds.none())
        specs = tf.TensorSpec([], tf.int32), *lists
        lost, *parts = tf.map_fn(padded, items, parallel_iterations=1, fn_output_signature=specs)
        longest = tf.maximum(tf.reduce_max(_count(GraphFinds(*parts).scores)), 0)
        return self._outputs(GraphFinds(*(part[:, :longest] for part in parts)), lost)

    def fixed_size(self, images: Tensor) -> dict[str, Tensor]:
        """For a batch of one. It searches only the levels that every such photo needs."""
        _, height, width, _ = images.shape
        factors = self.search.needed_scales((width, height))
        if height * width * max(factors) ** 2 > self.most_pixels:
            raise InputError(
                f"At {height}×{width}, the export would search more than the limit of "
                f"{self.most_pixels:,} pixels. Give a smaller --image-size, or --sizes 1 4."
            )
        image, found, lost, places = self.levels(images[0]), None, 0, 0
        for level, factor in enumerate(factors):
            size = [max(1, round(side * factor)) for side in (height, width)]
            pixels = image if size == [height, width] else resized(image, *size)
            pixels = tf.ensure_shape(pixels, (*size, self.channels))
            cells = math.prod(math.ceil(side / self.grid.stride) for side in size)
            room = round(1.5 * math.prod(size) / self.grid.object_size**2)
            places = max(places, min(max(room, _FEWEST_FIXED_PLACES), cells))
            weighed = min(_PEAKS_FOR_A_PLACE * places, cells)
            new, left = self._search(self._network, pixels, size, (height, width), level, weighed)
            found, lost = found.joined(new) if found else new, lost + left
        assert found
        if len(factors) > 1:
            found = self._merged(found, found.scores.shape[0])
        found, left = self._present(found, places)
        return self._outputs(GraphFinds(*(part[None] for part in found)), (lost + left)[None])

    def _merged(self, found: GraphFinds, count: Tensor) -> GraphFinds:
        """Each object once, from the best `count` finds of several levels."""
        if not self.search.anywhere:
            found = found._replace(scores=scales.weighed_by_level(found.scores, found.levels, ops))
        return one_for_each_object(found.best(count).by_precedence())

    def _outputs(self, found: GraphFinds, lost: Tensor) -> dict[str, Tensor]:
        is_real = tf.cast(found.scores > 0, tf.float32)
        boxes = found.boxes * is_real[..., None]
        return {
            "labels": (found.labels + 1) * tf.cast(is_real, tf.int32) - 1,
            "scores": found.scores,
            "points": (boxes[..., :2] + boxes[..., 2:]) / 2,
            "boxes": boxes,
            "count": _count(found.scores),
            "truncated": tf.cast(lost > 0, tf.int32),
            **({"angles": found.angles * is_real} if self.turns else {}),
        }

    def _present(self, found: GraphFinds, places: Tensor) -> tuple[GraphFinds, Tensor]:
        """The best finds that reach the threshold, and how many more do."""
        scores = peaks.by_detail(found.scores, found.boxes, self.search.detailed_side, ops)
        every = found._replace(scores=scores).where(scores >= self.search.threshold)
        best = every.best(places)
        return best, _count(every.scores) - _count(best.scores)

    def _search_pyramid(self, image: Tensor) -> tuple[GraphFinds, Tensor]:
        """The finds, and a number that is above zero if a limit may have cost any."""
        whole = tf.unstack(tf.shape(image)[:2])
        sides = tf.cast(whole, tf.float32)
        levels = self.search.levels(sides[0] * sides[1], ops)
        factors, small_side = levels.scales, self.search.small_side
        count = _count(self.most_pixels - sides[0] * sides[1] * factors * factors)
        tf.debugging.Assert(count > 0, ["This image is too large to search. Scale it down."])
        # ONNX has no assertions, and there a slow answer is better than an empty one.
        count = tf.maximum(count, 1)

        def is_wanted(level: Tensor, found: GraphFinds) -> Tensor:
            at = tf.minimum(level, tf.size(factors) - 1)
            is_worth = scales.is_worth_searching(levels, at, found, found.levels, small_side, ops)
            return (level < tf.size(factors)) & is_worth

        def goes_on(level: Tensor, found: GraphFinds, _: Tensor) -> Tensor:
            return (level < count) & is_wanted(level, found)

        def search(level: Tensor, found: GraphFinds, lost: Tensor) -> tuple[Any, ...]:
            size = tf.unstack(tf.cast(tf.maximum(tf.round(sides * factors[level]), 1), tf.int32))
            pixels = tf.ensure_shape(resized(image, *size), (None, None, self.channels))
            new, left = self._search(self._shared_network, pixels, size, whole, level)
            return level + 1, found.joined(new), lost + left

        none, scalar = GraphFinds.none(), tf.TensorShape([])
        shapes = scalar, GraphFinds(*(tf.TensorShape([None, *x.shape[1:]]) for x in none)), scalar
        level, found, lost = tf.while_loop(goes_on, search, (0, none, 0), shapes, 1)
        lost += tf.cast(is_wanted(level, found), tf.int32)
        every = self._merged(found, tf.maximum(_count(found.scores), 1))
        found, left = self._present(every, _places_for(found.scores))
        return found, lost + left

    def _search(
        self,
        network: Callable[[Tensor], Tensor],
        pixels: Tensor,
        size: Any,
        whole: Any,
        level: Tensor,
        places: int | None = None,
    ) -> tuple[GraphFinds, Tensor]:
        """The finds in a photo of the (height, width) `whole`, scaled to `size`.

        The second result counts the peaks that reach the threshold and had no place.
        """
        grid, threshold = self.grid, self.search.threshold
        padding = [list(tiles.padding(side, grid, self.framed)) for side in size]
        first = padding[0][0] // grid.stride
        rows, columns = ((side - 1) // grid.stride + 1 for side in size)
        windows = network(tf.pad(pixels, [*padding, [0, 0]], constant_values=BEYOND))
        windows = windows[first : first + rows, first : first + columns]

        least = min(threshold, scales.DOUBTFUL_SCORE)
        every = tf.reshape(peaks.peak_scores(windows, least, ops), [-1])
        scores, cells = tf.math.top_k(every, places or _places_for(every))
        best = tf.gather(tf.reshape(windows, (-1, windows.shape[-1])), cells)
        place = tf.cast(tf.stack([cells % columns, cells // columns], axis=1), tf.float32)
        edges, whole_edges = (tf.cast([*s[::-1]] * 2, tf.float32) for s in (size, whole))
        boxes, is_object = peaks.placed(best, place, grid, edges, self.search.frame_share, ops)
        labels = tf.cast(best[:, 1], tf.int32)
        levels = tf.zeros_like(labels) + level
        found = GraphFinds(labels, scores, boxes * whole_edges / edges, best[:, -1], levels)
        left = _count(every - threshold) - _count(scores - threshold)
        return one_for_each_object(found.where(is_object)), left


def _count(scores: Tensor) -> Tensor:
    return tf.reduce_sum(tf.cast(scores > 0, tf.int32), axis=-1)


def _places_for(scores: Tensor) -> Tensor:
    return tf.minimum(tf.maximum(_count(scores), 1), MOST_OBJECTS)
