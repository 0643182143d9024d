"""From a data folder's records to batches of static shape."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfrecords_tools.io.errors import UserError
from tfrecords_tools.records import schema
from tfrecords_tools.records.data_folder import DataFolder
from tfrecords_tools.text.vocabulary import END

_SHARDS_AT_ONCE = 8
_PARSERS = 8
_SHUFFLE_BYTES = 100_000_000


class Images(NamedTuple):
    regions: tf.Tensor  # float16 [B, R, C]
    mask: tf.Tensor  # bool [B, R]
    boxes: tf.Tensor  # float32 [B, R, 4]


class Batch(NamedTuple):
    regions: tf.Tensor  # float16 [B, R, C]
    mask: tf.Tensor  # bool [B, R]
    captions: tf.Tensor  # int32 [B, S, T]: all of an image's captions, whole, in a random order.
    caption_mask: tf.Tensor  # bool [B, S, T]: the words and the first END.


def in_order(data: DataFolder, split: str, batch_size: int) -> tf.data.Dataset:
    """`Images` batches in the order of `data.images(split)`. The last may be smaller."""
    records = tf.data.Dataset.from_tensor_slices(_shards(data, split)).flat_map(_records)
    images = records.map(lambda _, record: _parse(data, record, view=0), _PARSERS)
    return images.batch(batch_size).prefetch(2).with_options(_untuned())


def steps_per_epoch(data: DataFolder, batch_size: int) -> int:
    return math.ceil(sum(data.shard_lengths["train"]) / batch_size)


def shuffled(
    data: DataFolder,
    captions: tf.RaggedTensor,
    batch_size: int,
    seed: int,
    first_step: int = 0,
    parts: int = 1,
    wanted_parts: Sequence[int] = (0,),
) -> tf.data.Dataset:
    """Endless training `Batch`es from `first_step` on. The seed and the step alone fix a batch.

    `captions` holds the ids [image, caption, word] of the training split, each caption ending in END.
    For replicas, each batch is cut into `parts`, of which this process gets the `wanted_parts` in turn.
    """
    steps = steps_per_epoch(data, batch_size)
    buffer = max(1, _SHUFFLE_BYTES // (2 * data.views * data.regions * data.channels))
    shape = captions.bounding_shape().numpy()[1:]
    wanted = tf.constant(np.isin(np.arange(parts), wanted_parts).repeat(batch_size // parts))

    def epoch(number: tf.Tensor) -> tf.data.Dataset:
        """Reads the shards in a new order, several at once, and shuffles each stretch of their records."""

        def reorder(turn: tf.Tensor | int, columns: Any) -> tf.data.Dataset:
            key = tf.stack([-1 - seed, number * 2**32 + turn])
            order = tf.argsort(tf.random.stateless_uniform(tf.shape(columns[0]), key))
            return tf.data.Dataset.from_tensor_slices(tuple(tf.gather(column, order) for column in columns))

        records = reorder(0, _shards(data, "train")).interleave(_records, _SHARDS_AT_ONCE)
        mixed = records.batch(buffer).enumerate(1).prefetch(1).flat_map(reorder)
        return mixed.repeat().take(steps * batch_size)  # The first images fill the last batch.

    def example(position: tf.Tensor, item: tuple[tf.Tensor, tf.Tensor]) -> Batch:
        index, record = item
        own = captions[index]
        draws = tf.random.stateless_uniform([own.nrows() + 1], tf.stack([seed, position]))
        image = _parse(data, record, view=tf.cast(draws[0] * data.views, tf.int32))
        ids = tf.gather(own, tf.argsort(draws[1:])).to_tensor(-1, shape=shape)
        return Batch(image.regions, image.mask, tf.maximum(ids, END), ids >= 0)

    return (
        tf.data.Dataset.counter(first_step // steps)
        .flat_map(epoch)
        .skip(first_step % steps * batch_size)
        .enumerate(first_step * batch_size)
        .filter(lambda position, _: wanted[position % batch_size])
        .map(example, _PARSERS)
        .batch(batch_size // parts, drop_remainder=True)
        .repeat()  # Known to be endless, it keeps its static shapes when it is spread over workers.
        .prefetch(2 * len(wanted_parts))
        .with_options(_untuned())
    )


@contextlib.contextmanager
def naming_damage(data: DataFolder) -> Iterator[None]:
    """Turns TensorFlow's error about a missing or damaged record into one that names the shard."""
    try:
        yield
    except tf.errors.OpError:
        for split in data.splits:
            for path, length in zip(data.shards(split), data.shard_lengths[split], strict=True):
                if not _is_whole(path, length):
                    raise UserError(
                        f"{path} is missing or damaged. Delete it, and run the same `vrcda prepare` again."
                    ) from None
        raise


def _untuned() -> tf.data.Options:
    """Dropping an autotuned iterator can wait a minute for the tuner's thread to wake."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return options


def _is_whole(path: str, length: int) -> bool:
    try:
        return sum(1 for _ in tf.data.TFRecordDataset(path)) == length
    except tf.errors.OpError:
        return False


def _shards(data: DataFolder, split: str) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Each shard's path, the index of its first image, and its length."""
    paths, lengths = data.shards(split), data.shard_lengths[split]
    starts = [0, *itertools.accumulate(lengths)][:-1]
    return paths, np.array(starts), np.array(lengths)


def _records(path: tf.Tensor, start: tf.Tensor, length: tf.Tensor) -> tf.data.Dataset:
    return (
        tf.data.TFRecordDataset(path).apply(tf.data.experimental.assert_cardinality(length)).enumerate(start)
    )


def _parse(data: DataFolder, record: tf.Tensor, view: tf.Tensor | int) -> Images:
    """One view of one image, padded to the folder's number of regions."""
    fields = schema.parse(record)
    regions, boxes = fields["regions"][view], fields["boxes"][view]
    count = tf.shape(regions)[0]
    padding = [[0, data.regions - count], [0, 0]]
    return Images(
        tf.ensure_shape(tf.pad(regions, padding), [data.regions, data.channels]),
        tf.range(data.regions) < count,
        tf.ensure_shape(tf.pad(boxes, padding), [data.regions, 4]),
    )
