"""The order in which training reads one data folder: shuffled, streamed, and fixed by a seed."""

import itertools
from typing import Any

import numpy as np
import tensorflow as tf

from tfrecords_tools.records.data_folder import DataFolder

_SHARDS_AT_ONCE = 8
_MAX_READS_PER_EXAMPLE = 4


class ExampleStream:
    """An endless series of passes over a folder's training examples, each pass in a new order.

    An image may give several examples, or none. To keep those of one image apart, a pass visits its shard
    several times, and takes other examples on each visit. The visits are shuffled and read several at once,
    and then each window of their examples is shuffled.

    Args:
        data: The data folder.
        examples: How many examples each training image gives.
        first_image: The number to give the first of them.
        window: How many records are shuffled in memory at once.
        seed: Fixes the order.
    """

    def __init__(
        self, data: DataFolder, examples: np.ndarray, first_image: int, window: int, seed: int
    ) -> None:
        self._examples, self._window, self._seed = tf.constant(examples, tf.int64), window, seed
        self._first_image, self._size = first_image, int(examples.sum())
        visits = []
        for path, start, length in zip(*shards(data, "train"), strict=True):
            own = examples[start : start + length]
            count = min(own.max(), -(-_MAX_READS_PER_EXAMPLE * own.sum() // length)) if length else 0
            visits += [(path, start, length, np.int64(visit), np.int64(count)) for visit in range(count)]
        self._visits = tuple(tf.constant(np.array(column)) for column in zip(*visits, strict=True))

    def read(self, start: tf.Tensor, count: int) -> tf.data.Dataset:
        """`count` examples from place `start` on, each as (image, which of its examples, pass, record)."""
        passes = tf.data.Dataset.counter(start // self._size).flat_map(self._pass)
        return passes.skip(start % self._size).take(count)

    def _pass(self, number: tf.Tensor) -> tf.data.Dataset:
        def order(turn: tf.Tensor | int, size: tf.Tensor) -> tf.Tensor:
            return permutation(size, self._seed, number * 2**32 + turn)

        def visit(
            path: tf.Tensor, start: tf.Tensor, length: tf.Tensor, turn: tf.Tensor, turns: tf.Tensor
        ) -> tf.data.Dataset:
            """The records that this visit takes examples of: every `turns`-th one, from the `first` on."""
            first = (tf.range(start, start + length) + number + turn) % turns
            due = first < self._examples[start : start + length]
            plan = tf.data.Dataset.from_tensor_slices((due, first, tf.fill([length], turns)))
            return tf.data.Dataset.zip(records(path, start, length), plan).filter(lambda _, own: own[0])

        def examples(turn: tf.Tensor, window: Any) -> tf.data.Dataset:
            (images, contents), (_, first, turns) = window
            groups = tf.ragged.range(first, tf.gather(self._examples, images), turns)
            shuffled = order(turn, tf.size(groups))
            rows, chosen = tf.gather(groups.value_rowids(), shuffled), tf.gather(groups.values, shuffled)
            images, passes = self._first_image + tf.gather(images, rows), tf.fill(tf.shape(rows), number)
            return tf.data.Dataset.from_tensor_slices((images, chosen, passes, tf.gather(contents, rows)))

        shuffled = order(0, tf.size(self._visits[0]))
        visits = tf.data.Dataset.from_tensor_slices(tuple(tf.gather(x, shuffled) for x in self._visits))
        windows = visits.interleave(visit, _SHARDS_AT_ONCE).batch(self._window)
        return windows.enumerate(1).prefetch(1).flat_map(examples)


def permutation(size: tf.Tensor | int, seed: tf.Tensor | int, counter: tf.Tensor) -> tf.Tensor:
    """The numbers below `size`, in an order that the seed and the counter fix."""
    return tf.argsort(tf.random.stateless_uniform([size], tf.stack([seed, counter])))


def shards(data: DataFolder, split: str) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Each shard's path, the index of its first image, and its length."""
    paths, lengths = data.shards(split), data.shard_lengths[split]
    starts = [0, *itertools.accumulate(lengths)][:-1]
    return paths, np.array(starts), np.array(lengths)


def records(path: tf.Tensor, start: tf.Tensor, length: tf.Tensor) -> tf.data.Dataset:
    """A shard's records, each with the index of its image. A shard of another length is an error."""
    return (
        tf.data.TFRecordDataset(path).apply(tf.data.experimental.assert_cardinality(length)).enumerate(start)
    )
