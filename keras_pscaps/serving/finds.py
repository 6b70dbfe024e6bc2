"""Lists of finds inside a graph, and their merging by the rules of `detection/peaks.py`.

A find is dropped by setting its score to zero, because LiteRT is fast only with fixed shapes.
"""

from typing import NamedTuple

import tensorflow as tf
from keras import ops

from keras_pscaps.backends import Tensor
from keras_pscaps.detection import peaks

# So many finds are compared with all the others at once, which bounds a crowd's memory.
_BLOCK = 128


class GraphFinds(NamedTuple):
    labels: Tensor
    scores: Tensor
    boxes: Tensor
    angles: Tensor
    levels: Tensor

    @classmethod
    def none(cls) -> "GraphFinds":
        """One dropped find, since not every runtime takes an empty tensor."""
        whole = tf.zeros(1, tf.int32)
        return cls(whole, tf.zeros(1), tf.zeros((1, 4)), tf.zeros(1), whole)

    def joined(self, other: "GraphFinds") -> "GraphFinds":
        return GraphFinds(*(tf.concat(pair, 0) for pair in zip(self, other, strict=True)))

    def where(self, wanted: Tensor) -> "GraphFinds":
        return self._replace(scores=self.scores * tf.cast(wanted, tf.float32))

    def best(self, count: Tensor) -> "GraphFinds":
        return self._highest(self.scores, count)

    def by_precedence(self) -> "GraphFinds":
        merits = peaks.precedence(self.scores, self.boxes, ops)
        return self._highest(merits, merits.shape[0] or tf.size(merits))

    def _highest(self, merits: Tensor, count: Tensor) -> "GraphFinds":
        rows = tf.math.top_k(merits, count).indices
        return GraphFinds(*(tf.gather(values, rows) for values in self))


def one_for_each_object(found: GraphFinds) -> GraphFinds:
    """`found` is sorted, best first. The result is the greedy choice, as in `peaks`."""
    count = found.scores.shape[0] or tf.size(found.scores)
    block = min(count, _BLOCK) if isinstance(count, int) else tf.minimum(count, _BLOCK)
    ranks, levels = tf.cast(tf.range(count), tf.float32), tf.cast(found.levels, tf.float32)

    def is_zero(values: Tensor) -> Tensor:
        return tf.cast(values <= 0, tf.float32)

    def settle(_: Tensor, undecided: Tensor, kept: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Keeps those of the best undecided finds that none claims, and drops what they claim."""
        rows = tf.math.top_k(undecided / (ranks + 1), block).indices
        own_ranks, own_levels = (tf.gather(x, rows)[:, None] for x in (ranks, levels))
        across_levels = tf.minimum(tf.abs(own_levels - levels), 1)
        claims = peaks.claims(
            tf.gather(found.boxes, rows)[:, None], found.boxes, across_levels, ops
        )
        claims = tf.nn.relu(claims) * tf.nn.relu(ranks - own_ranks)
        free = undecided * is_zero(tf.matmul(tf.gather(undecided, rows)[None], claims)[0])
        last = tf.reduce_max(own_ranks)
        free = tf.reshape(free * is_zero(ranks - last), tf.shape(kept))
        unclaimed = is_zero(tf.matmul(tf.gather(free, rows)[None], claims)[0])
        undecided = tf.reshape((undecided - free) * unclaimed, tf.shape(kept))
        return tf.reduce_max(undecided) > 0, undecided, kept + free

    # The body makes the comparison, as tf2onnx miswires a condition on a value that is only
    # passed along.
    real = 1 - is_zero(found.scores)
    *_, kept = tf.while_loop(lambda goes_on, *_: goes_on, settle, (True, real, 0 * real))
    return found.where(kept)
