"""Shuffled, augmented batches, and their `tf.data` forms."""

import functools
import itertools
import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from keras_pscaps.data.augment import Augmentation
from keras_pscaps.data.split import Split, chunk_rows
from keras_pscaps.errors import check_count

Batch = tuple[np.ndarray, np.ndarray]


def seed_or_global(seed: int | None) -> int:
    """Without a seed, the last one given to `keras.utils.set_random_seed`, or else 0."""
    if seed is None:
        # If Keras is not loaded, nobody has set its seed.
        seeding = sys.modules.get("keras.src.utils.rng_utils")
        return (seeding and seeding.get_random_seed()) or 0
    check_count("seed", seed, minimum=0)
    return seed


def _tensorflow() -> Any:
    # Imported here, so that reading data loads no framework.
    from keras_pscaps.backends import import_tensorflow

    return import_tensorflow("tf.data")


@functools.lru_cache(maxsize=2)
def _order(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)


class BatchSource:
    """Each batch is a pure function of a seed and its place, so a resumed run repeats it."""

    batch_size: int

    @property
    def examples(self) -> int:
        """How many there are in an epoch."""
        raise NotImplementedError

    def batch(self, epoch: int, step: int, shard: int = 0, shards: int = 1) -> Batch:
        """One batch, or one replica's share of it, which may be empty."""
        raise NotImplementedError

    def filled_to(self, multiple: int) -> "BatchSource":
        """With a short last batch filled up to a multiple of this."""
        return self

    def __len__(self) -> int:
        return math.ceil(self.examples / self.batch_size)

    def epoch(self, epoch: int) -> Iterator[Batch]:
        return (self.batch(epoch, step) for step in range(len(self)))

    def dataset(self, first_epoch: int = 0) -> Any:
        """A `tf.data.Dataset` whose every pass is the next epoch."""
        tf, epochs = _tensorflow(), itertools.count(first_epoch)

        def one_pass(_: Any) -> Any:
            epoch = tf.numpy_function(lambda: np.int64(next(epochs)), [], tf.int64)
            return _indexed(self.batch, len(self), epoch)

        return _sized(tf.data.Dataset.range(1).flat_map(_as_is(one_pass)), len(self)).prefetch(4)


@dataclass(frozen=True)
class Batches(BatchSource):
    """Single images and their labels.

    The last batch is filled up to a multiple of `multiple` with repeats of its own images.
    """

    split: Split
    batch_size: int
    augmentation: Augmentation | None
    shuffle: bool
    seed: int
    multiple: int = 1

    @property
    def examples(self) -> int:
        return len(self.split)

    def filled_to(self, multiple: int) -> "Batches":
        return replace(self, multiple=multiple if self.multiple == 1 else self.multiple)

    def rows(self, epoch: int, step: int, shard: int = 0, shards: int = 1) -> np.ndarray:
        """Where in the split that batch's images are."""
        start, count = step * self.batch_size, len(self.split)
        rows = np.arange(start + shard, min(start + self.batch_size, count), shards)
        if step == len(self) - 1:
            rows = np.resize(rows, math.ceil(len(rows) / self.multiple) * self.multiple)
        return _order(count, self.seed, epoch)[rows] if self.shuffle else rows

    def batch(self, epoch: int, step: int, shard: int = 0, shards: int = 1) -> Batch:
        rows = self.rows(epoch, step, shard, shards)
        images = self.split.images[rows]
        if self.augmentation:
            rng = np.random.default_rng([self.seed, epoch, step + 1, shard])
            images = self.augmentation(images, rng)
        return images, self.split.labels[rows]


def to_dataset(split: Split) -> Any:
    """An unbatched `tf.data.Dataset` of (image, label), the same on every pass."""
    chunks = list(chunk_rows(split.images.shape))

    def chunk(index: int) -> Batch:
        return split.images[chunks[index]], split.labels[chunks[index]]

    return _sized(_indexed(chunk, len(chunks)).unbatch(), len(split))


def _indexed(make: Callable[..., Batch], count: int, *leading: Any) -> Any:
    """The batches `make(*leading, index)`.

    Not `from_generator`, which retunes malloc for the whole process and so slows training.
    """
    tf = _tensorflow()
    example = make(*[0] * len(leading), 0)

    def load(index: Any) -> tuple[Any, ...]:
        parts = tf.numpy_function(
            lambda *place: make(*map(int, place)), [*leading, index], [x.dtype for x in example]
        )
        shapes = [(None, *x.shape[1:]) for x in example]
        return tuple(map(tf.ensure_shape, parts, shapes))

    return tf.data.Dataset.range(count).map(_as_is(load))


def _as_is(function: Callable[..., Any]) -> Callable[..., Any]:
    return _tensorflow().autograph.experimental.do_not_convert(function)


def _sized(dataset: Any, length: int) -> Any:
    tf = _tensorflow()
    options = tf.data.Options()
    # There is nothing to tune, and closing an iterator waits for the tuner to wake: seconds.
    options.autotune.enabled = False
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
    return dataset.apply(tf.data.experimental.assert_cardinality(length)).with_options(options)
