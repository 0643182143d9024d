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
        window: How many examples are shuffled in memory at once.
        seed: Fixes the order.
    """

    def __init__(self, data: DataFolder, examples: np.ndarray, window: int, seed: int) -> None:
        self._examples, self._window, self._seed = tf.constant(examples, tf.int64), window, seed
        self._size = int(examples.sum())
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
        def shuffle(turn: tf.Tensor | int, columns: Any) -> tf.data.Dataset:
            order = permutation(tf.shape(columns[0])[0], self._seed, number * 2**32 + turn)
            return tf.data.Dataset.from_tensor_slices(tuple(tf.gather(column, order) for column in columns))

        def visit(
            path: tf.Tensor, start: tf.Tensor, length: tf.Tensor, turn: tf.Tensor, turns: tf.Tensor
        ) -> tf.data.Dataset:
            def first(image: tf.Tensor) -> tf.Tensor:
                return (image + number + turn) % turns

            def examples(image: tf.Tensor, record: tf.Tensor) -> tf.data.Dataset:
                own = tf.range(first(image), self._examples[image], turns)
                rest = (tf.fill(tf.shape(own), value) for value in (number, record))
                return tf.data.Dataset.from_tensor_slices((tf.fill(tf.shape(own), image), own, *rest))

            due = records(path, start, length).filter(lambda image, _: first(image) < self._examples[image])
            return due.flat_map(examples)

        examples = shuffle(0, self._visits).interleave(visit, _SHARDS_AT_ONCE)
        windows = examples.batch(self._window).enumerate(1).prefetch(1)
        return windows.flat_map(shuffle)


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
