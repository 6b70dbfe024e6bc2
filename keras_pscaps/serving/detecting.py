"""`detect` in TensorFlow ops that LiteRT and ONNX have too. It follows `detection/`."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from keras_pscaps.backends import Tensor, with_constant_weights
from keras_pscaps.detection import peaks, scales, tiles
from keras_pscaps.detection.search import Search
from keras_pscaps.errors import InputError
from keras_pscaps.models.info import model_info
from keras_pscaps.models.windows import windows_and_angles
from keras_pscaps.serving.finds import Finds, one_for_each_object, weighed_by_level
from keras_pscaps.serving.resizing import resized
from keras_pscaps.windows import BEYOND, BOX_NUMBERS, WindowGrid

MOST_OBJECTS = 3000
# The graph has no tiles, so it leaves out the levels that would take more than about 2 GiB.
MOST_SEARCHED_PIXELS = 12_000_000
# With fixed shapes, every place in a list costs time whether or not an object fills it.
_FIXED_PLACES = (100, 1000)


class GraphDetector:
    """Its outputs are each image's objects, best first, padded with a label of -1."""

    def __init__(self, model: keras.Model, search: Search) -> None:
        maps, self.search = windows_and_angles(model), search
        info = model_info(model)
        self.grid, self.turns = WindowGrid(**info["grid"]), info["turns"]
        self.framed = tiles.is_framed(info)
        self.most_pixels = MOST_SEARCHED_PIXELS // tiles.pixel_cost(self.turns)
        self.channels = model.inputs[0].shape[-1]
        self._network = with_constant_weights(
            lambda image: [x[0] for x in maps(image[None], training=False)], model
        )
        # One function, so that every endpoint shares one copy of the weights.
        spec = tf.TensorSpec((None, None, self.channels))
        self._shared_network = tf.function(self._network, [spec], autograph=False)

    def any_size(self, items: Tensor, to_image: Callable[[Tensor], Tensor]) -> dict[str, Tensor]:
        def padded(item: Tensor) -> tuple[Tensor, ...]:
            found = self._search_pyramid(to_image(item))
            rest = [0, MOST_OBJECTS - tf.size(found.labels)]
            return tuple(tf.pad(part, [rest, [0, 0]][: part.shape.rank]) for part in found)

        specs = tuple(tf.TensorSpec([MOST_OBJECTS, *x.shape[1:]], x.dtype) for x in Finds.none())
        found = Finds(*tf.map_fn(padded, items, parallel_iterations=1, fn_output_signature=specs))
        longest = tf.maximum(tf.reduce_max(_count(found.scores)), 0)
        return self._outputs(Finds(*(part[:, :longest] for part in found)))

    def fixed_size(self, images: Tensor) -> dict[str, Tensor]:
        """For a batch of one. It searches only the levels that every such photo needs."""
        _, height, width, _ = images.shape
        factors = self.search.needed_scales((width, height))
        if height * width * factors[-1] ** 2 > self.most_pixels:
            raise InputError(
                f"At {height}×{width}, the export would search more than the limit of "
                f"{self.most_pixels:,} pixels. Give a smaller --image-size, or --sizes 1 4."
            )
        found = None
        for level, factor in enumerate(factors):
            size = [max(1, round(side * factor)) for side in (height, width)]
            pixels = images[0] if size == [height, width] else resized(images[0], *size)
            pixels = tf.ensure_shape(pixels, (*size, self.channels))
            cells = math.prod(math.ceil(side / self.grid.stride) for side in size)
            room = round(1.5 * math.prod(size) / self.grid.object_size**2)
            places = min(max(room, _FIXED_PLACES[0]), _FIXED_PLACES[1], cells)
            new = self._search(self._network, pixels, size, (height, width), level, places)
            found = found.joined(new) if found else new
        assert found
        if len(factors) > 1:
            found = one_for_each_object(weighed_by_level(found).best(places))
        return self._outputs(Finds(*(part[None] for part in self._present(found).best(places))))

    def _outputs(self, found: Finds) -> dict[str, Tensor]:
        is_real = tf.cast(found.scores > 0, tf.float32)
        boxes = found.boxes * is_real[..., None]
        return {
            "labels": (found.labels + 1) * tf.cast(is_real, tf.int32) - 1,
            "scores": found.scores,
            "points": (boxes[..., :2] + boxes[..., 2:]) / 2,
            "boxes": boxes,
            "count": _count(found.scores),
            **({"angles": found.angles * is_real} if self.turns else {}),
        }

    def _present(self, found: Finds) -> Finds:
        return found.where(found.scores >= self.search.threshold)

    def _search_pyramid(self, image: Tensor) -> Finds:
        whole, trained = tf.unstack(tf.shape(image)[:2]), self.search.scale
        sides = tf.cast(whole, tf.float64)
        factors, needed = _pyramid(sides[0] * sides[1], self.search)
        count = _count(self.most_pixels - sides[0] * sides[1] * factors * factors)
        tf.debugging.Assert(count > 0, ["This image is too large to search. Scale it down."])
        # ONNX has no assertions, and there a slow answer is better than an empty one.
        count = tf.maximum(count, 1)

        def goes_on(level: Tensor, found: Finds) -> Tensor:
            at = tf.minimum(level, count - 1)
            is_doubtful = (found.levels == level - 1) & (found.scores >= scales.DOUBTFUL_SCORE)
            is_spent = ~needed[at] & ~tf.reduce_any(is_doubtful)
            is_sure = tf.reduce_any(found.scores > scales.SURE_SCORE)
            is_too_fine = factors[at] > trained * scales.TOLERATED
            return (level < count) & ~(is_spent & (is_sure | is_too_fine))

        def search(level: Tensor, found: Finds) -> tuple[Tensor, Finds]:
            size = tf.unstack(tf.cast(tf.maximum(tf.round(sides * factors[level]), 1), tf.int32))
            pixels = tf.ensure_shape(resized(image, *size), (None, None, self.channels))
            new = self._search(self._shared_network, pixels, size, whole, level)
            return level + 1, found.joined(new)

        none = Finds.none()
        shapes = Finds(*(tf.TensorShape([None, *part.shape[1:]]) for part in none))
        _, found = tf.while_loop(goes_on, search, (0, none), (tf.TensorShape([]), shapes), 1)
        found = one_for_each_object(weighed_by_level(found).best(_places_for(found.scores)))
        return self._present(found).best(tf.size(found.scores))

    def _search(
        self,
        network: Callable[[Tensor], Tensor],
        pixels: Tensor,
        size: Any,
        whole: Any,
        level: Tensor,
        places: int | None = None,
    ) -> Finds:
        """The finds in a photo of the (height, width) `whole`, scaled to `size`."""
        grid = self.grid
        padding = [list(tiles.padding(side, grid, self.framed)) for side in size]
        first = padding[0][0] // grid.stride
        rows, columns = ((side - 1) // grid.stride + 1 for side in size)
        maps = network(tf.pad(pixels, [*padding, [0, 0]], constant_values=BEYOND))
        windows, angles = (part[first : first + rows, first : first + columns] for part in maps)

        scores = tf.reduce_max(windows[None, ..., :-BOX_NUMBERS], axis=-1, keepdims=True)
        least = min(self.search.threshold, scales.DOUBTFUL_SCORE)
        is_peak = scores >= tf.maximum(tf.nn.max_pool2d(scores, 3, 1, "SAME"), least)
        scores = tf.reshape(scores * tf.cast(is_peak, tf.float32), [-1])
        scores, cells = tf.math.top_k(scores, places or _places_for(scores))
        best = tf.gather(tf.reshape(windows, (-1, windows.shape[-1])), cells)
        classes, steps, log_sides = tf.split(best, [best.shape[1] - BOX_NUMBERS, 2, 2], axis=1)
        place = tf.cast(tf.stack([cells % columns, cells // columns], axis=1), tf.float32)
        centres = grid.offset + grid.stride * place + grid.step_unit * steps
        halves = grid.object_size / 2 * tf.exp(tf.clip_by_value(log_sides, -8, 8))
        edges, whole_edges = (tf.cast([*s[::-1]] * 2, tf.float32) for s in (size, whole))
        boxes = tf.minimum(tf.nn.relu(tf.concat([centres - halves, centres + halves], 1)), edges)
        labels = tf.argmax(classes, axis=1, output_type=tf.int32)
        angles, levels = tf.gather(tf.reshape(angles, [-1]), cells), tf.zeros_like(labels) + level
        found = Finds(labels, scores, boxes * whole_edges / edges, angles, levels)
        is_wide = tf.reduce_min(boxes[:, 2:] - boxes[:, :2], axis=1) >= peaks.NARROWEST_BOX
        return one_for_each_object(found.where(is_wide))


def _count(scores: Tensor) -> Tensor:
    return tf.reduce_sum(tf.cast(scores > 0, tf.int32), axis=-1)


def _places_for(scores: Tensor) -> Tensor:
    return tf.minimum(tf.maximum(_count(scores), 1), MOST_OBJECTS)


def _pyramid(pixels: Tensor, search: Search) -> tuple[Tensor, Tensor]:
    """Each level's factor, from the coarsest, and whether it is needed."""
    count_to = partial(tf.range, dtype=tf.float64)
    ratio: Any = tf.ones((), tf.float64)
    if search.photo_side:
        ratio = tf.minimum(search.photo_side / tf.sqrt(pixels), scales.MOST_ENLARGEMENT)
    octaves = tf.math.log(ratio) / math.log(2)
    octaves *= tf.cast(tf.abs(octaves) > math.log2(scales.TOLERATED), tf.float64)
    lowest, highest = tf.minimum(octaves, 0), tf.maximum(octaves, 0)
    steps = tf.math.ceil(highest - lowest)
    middle = lowest + count_to(steps + 1) * (highest - lowest) / tf.maximum(steps, 1)
    finer, coarser = scales.extra_levels(search.sizes)
    every = tf.concat(
        [lowest - coarser + count_to(coarser), middle, highest + 1 + count_to(finer)], 0
    )
    return search.scale * 2**every, every <= octaves + finer + math.log2(scales.TOLERATED)
