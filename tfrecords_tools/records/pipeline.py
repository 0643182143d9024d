"""From data folders' records to batches of static shape."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfrecords_tools.encoders import views
from tfrecords_tools.io.errors import UserError
from tfrecords_tools.records import schema, shuffling
from tfrecords_tools.records.data_folder import DataFolder
from tfrecords_tools.text.vocabulary import END

_PARSERS = 8
_SHUFFLE_BYTES = 100_000_000
# What reading a missing, corrupt or short shard raises. An outage of the storage raises others.
_DAMAGE = (tf.errors.NotFoundError, tf.errors.DataLossError, tf.errors.FailedPreconditionError)


class Images(NamedTuple):
    regions: tf.Tensor  # float16 [B, R, C]
    mask: tf.Tensor  # bool [B, R]
    boxes: tf.Tensor  # float32 [B, R, 4]


class Batch(NamedTuple):
    regions: tf.Tensor  # float16 [B, R, C]
    mask: tf.Tensor  # bool [B, R]
    captions: tf.Tensor  # int32 [B, S, T]: captions of each image, in a random order.
    caption_mask: tf.Tensor  # bool [B, S, T]: the words and the first END.
    style: tf.Tensor  # int32 [B]


class PixelBatch(NamedTuple):
    """A `Batch` whose photos are yet to be encoded."""

    pixels: tf.Tensor  # float32 [B, height, width, 3], from 0 to 255.
    mask: tf.Tensor
    captions: tf.Tensor
    caption_mask: tf.Tensor
    style: tf.Tensor


def in_order(data: DataFolder, split: str, batch_size: int) -> tf.data.Dataset:
    """`Images` batches in the order of `data.images(split)`. The last may be smaller."""
    return _in_order(data, split, batch_size, lambda record: _parse(record, data.regions, data.channels))


def pixels_in_order(data: DataFolder, split: str, batch_size: int) -> tf.data.Dataset:
    """As `in_order`, but batches of the stored photos: float32 [B, height, width, 3], from 0 to 255."""
    return _in_order(data, split, batch_size, lambda record: schema.parse_pixels(record, _pixel_size(data)))


def _in_order(
    data: DataFolder, split: str, batch_size: int, parse: Callable[[tf.Tensor], Any]
) -> tf.data.Dataset:
    records = tf.data.Dataset.from_tensor_slices(shuffling.shards(data, split)).flat_map(shuffling.records)
    parsed = records.map(lambda _, record: parse(record), _PARSERS)
    return parsed.batch(batch_size).prefetch(2).with_options(_no_autotune())


class TrainingSet:
    """The training splits of one or more data folders, as examples: an image with a group of its captions.

    Args:
        folders: Data folders whose features have the same width.
        captions: The ids [image, caption, word] of each folder's training split in turn. Each caption ends
            in END.
        weights: How many passes an epoch makes over each folder, by default 1. At 0.5, a pass takes two
            epochs.
        styles: The number of each folder's style, by default 0.
        group_size: The most captions in an example. By default, all of an image's.
        max_length: Longer captions are cut to this many ids. By default, none is.
        all_captions: Whether an image gives as many examples as it takes to cover its captions. Otherwise it
            gives one, with a new choice of them each time.
        min_captions: Images with fewer captions are left out.
        min_size: An epoch with fewer examples is repeated until it has as many.
        pixels: Whether to give `PixelBatch`es of the stored photos, and not their features.
        augment: Changes each of those photos, by random numbers that the seed and the step fix.
    """

    def __init__(
        self,
        folders: Sequence[DataFolder],
        captions: tf.RaggedTensor,
        weights: Sequence[float] | None = None,
        *,
        styles: Sequence[int] | None = None,
        group_size: int | None = None,
        max_length: int | None = None,
        all_captions: bool = False,
        min_captions: int = 0,
        min_size: int = 0,
        pixels: bool = False,
        augment: views.Augmentation | None = None,
    ) -> None:
        self._pixel_size, self._augment = _pixel_size(folders[0]) if pixels else None, augment
        self._captions, self._all_captions = captions, all_captions
        self._regions, self._channels = max(data.regions for data in folders), folders[0].channels
        most, longest = map(int, captions.bounding_shape()[1:])
        self._group_size, self._length = min(most, group_size or most), min(longest, max_length or longest)

        sizes = [sum(data.shard_lengths["train"]) for data in folders]
        self._styles = np.repeat(styles or [0] * len(folders), sizes).astype(np.int32)  # Of each image.
        counts = captions.row_lengths().numpy()
        examples = (-(-counts // self._group_size) if all_captions else 1) * (counts >= min_captions)
        self._parts: list[_Part] = []
        first = 0
        for data, weight in zip(folders, weights or [1] * len(folders), strict=True):
            own = examples[first : first + sum(data.shard_lengths["train"])]
            if weight and own.any():
                self._parts.append(_Part(data, first, own, max(1, round(weight * int(own.sum())))))
            first += len(own)
        repeats = max(1, math.ceil(min_size / max(1, sum(part.per_epoch for part in self._parts))))
        self._parts = [part._replace(per_epoch=repeats * part.per_epoch) for part in self._parts]
        self.size = sum(part.per_epoch for part in self._parts)  # Examples in an epoch.

    def steps_per_epoch(self, batch_size: int) -> int:
        return math.ceil(self.size / batch_size)

    def batches(
        self,
        batch_size: int,
        seed: int,
        first_step: int = 0,
        parts: int = 1,
        wanted_parts: Sequence[int] = (0,),
    ) -> tf.data.Dataset:
        """Endless `Batch`es. The seed and the step alone fix a batch.

        Args:
            batch_size: Examples in a step, over all replicas.
            seed: From 0 to 2 ** 32 - 1.
            first_step: The step to start at.
            parts: Each batch is cut into this many, one for each replica.
            wanted_parts: Those that this process gets, in turn. It reads all records, and parses only these.
        """
        steps = self.steps_per_epoch(batch_size)
        wanted = tf.constant(np.isin(np.arange(parts), wanted_parts).repeat(batch_size // parts))
        seeds = [-1 - seed - n * 2**32 for n in range(len(self._parts) + 1)]
        streams = [
            shuffling.ExampleStream(part.data, part.examples, part.first_image, self._window(part), own_seed)
            for part, own_seed in zip(self._parts, seeds, strict=False)
        ]

        def epoch(number: tf.Tensor) -> tf.data.Dataset:
            shares = [
                stream.read(number * part.per_epoch, part.per_epoch)
                for stream, part in zip(streams, self._parts, strict=True)
            ]
            mixed = shares[0]
            if len(shares) > 1:
                turns = tf.repeat(tf.range(len(shares), dtype=tf.int64), [p.per_epoch for p in self._parts])
                turns = tf.gather(turns, shuffling.permutation(self.size, seeds[-1], number))
                mixed = tf.data.Dataset.choose_from_datasets(
                    shares, tf.data.Dataset.from_tensor_slices(turns)
                )
            return mixed.repeat().take(steps * batch_size)  # The first examples fill the last batch.

        return (
            tf.data.Dataset.counter(first_step // steps)
            .flat_map(epoch)
            .skip(first_step % steps * batch_size)
            .enumerate(first_step * batch_size)
            .filter(lambda position, _: wanted[position % batch_size])
            .map(lambda position, item: self._example(seed, position, *item), _PARSERS)
            .batch(batch_size // parts, drop_remainder=True)
            .map(self._with_ids)
            .repeat()  # Known to be endless, it keeps its static shapes when it is spread over workers.
            .prefetch(2 * len(wanted_parts))
            .with_options(_no_autotune())
        )

    def _window(self, part: "_Part") -> int:
        """How many of a folder's records fit in its share of the memory for shuffling."""
        share, data = max(part.per_epoch / self.size, 1 / len(self._parts)), part.data
        pixels = 3 * math.prod(data.pixel_size) if data.pixel_size else 0
        return max(1, int(share * _SHUFFLE_BYTES) // (2 * data.views * data.regions * data.channels + pixels))

    def _example(
        self,
        seed: int,
        position: tf.Tensor,
        image: tf.Tensor,
        group: tf.Tensor,
        pass_number: tf.Tensor,
        record: tf.Tensor,
    ) -> tuple[tf.Tensor, ...]:
        """An example's regions or pixels, their mask, its captions' numbers [S] or -1, and its style."""
        size, first = self._group_size, self._captions.row_splits[image]
        count = self._captions.row_splits[image + 1] - first
        draws = tf.random.stateless_uniform([count + 1], tf.stack([seed, position]))
        if self._all_captions:  # An image's examples share one order in a pass, and so cover its captions.
            order = shuffling.permutation(count, seed + (pass_number + 1) * 2**32, image)
        else:
            order = tf.argsort(draws[1:])
        chosen = first + tf.cast(order[group * size : (group + 1) * size], tf.int64)
        numbers = tf.ensure_shape(tf.pad(chosen, [[0, size - tf.size(chosen)]], constant_values=-1), [size])
        style = tf.gather(self._styles, image)
        if not self._pixel_size:
            parsed = _parse(record, self._regions, self._channels, draws[0])
            return parsed.regions, parsed.mask, numbers, style
        rgb = schema.parse_pixels(record, self._pixel_size)
        if self._augment:
            own = tf.random.stateless_uniform([1, views.DRAWS], tf.stack([seed, -1 - position]))
            rgb = tf.ensure_shape(self._augment(rgb, own)[0], rgb.shape)
        return rgb, tf.ones([self._regions], tf.bool), numbers, style

    def _with_ids(
        self, images: tf.Tensor, mask: tf.Tensor, numbers: tf.Tensor, style: tf.Tensor
    ) -> Batch | PixelBatch:
        splits, ids = self._captions.values.row_splits, self._captions.flat_values
        starts, ends = (tf.gather(splits, n)[..., None] for n in (tf.maximum(numbers, 0), numbers + 1))
        places = starts + np.arange(self._length)
        real = places < ends  # For -1, both are 0.
        captions = tf.where(real, tf.gather(ids, tf.where(real, places, 0)), END)
        return (PixelBatch if self._pixel_size else Batch)(images, mask, captions, real, style)


class _Part(NamedTuple):
    """One folder of a `TrainingSet`."""

    data: DataFolder
    first_image: int  # Among the images of all folders.
    examples: np.ndarray  # How many each of its images gives.
    per_epoch: int


@contextlib.contextmanager
def report_corrupt_shards(*folders: DataFolder) -> Iterator[None]:
    """Turns TensorFlow's error about a missing or damaged record into one that names the shard."""
    try:
        yield
    except _DAMAGE:
        for data in folders:
            for split in data.splits:
                for path, length in zip(data.shards(split), data.shard_lengths[split], strict=True):
                    if not _is_whole(path, length):
                        raise UserError(
                            f"{path} is missing or damaged. "
                            "Delete it, and run the same `vrcda prepare` again."
                        ) from None
        raise


def _pixel_size(data: DataFolder) -> tuple[int, int]:
    if not data.pixel_size:
        raise UserError(f"{data.path} holds no pixels. Prepare it with --store_pixels.")
    return data.pixel_size


def _no_autotune() -> tf.data.Options:
    """Dropping an autotuned iterator can wait a minute for the tuner's thread to wake."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return options


def _is_whole(path: str, length: int) -> bool:
    try:
        return sum(1 for _ in tf.data.TFRecordDataset(path)) == length
    except _DAMAGE:
        return False


def _parse(record: tf.Tensor, regions: int, channels: int, draw: tf.Tensor | float = 0.0) -> Images:
    """One view of one image, padded to so many regions. A `draw` from 0 to 1 picks the view."""
    fields = schema.parse(record)
    choices, count, _ = tf.unstack(tf.shape(fields["regions"]), 3)
    view, padding = tf.cast(draw * tf.cast(choices, tf.float32), tf.int32), [[0, regions - count], [0, 0]]
    return Images(
        tf.ensure_shape(tf.pad(fields["regions"][view], padding), [regions, channels]),
        tf.range(regions) < count,
        tf.ensure_shape(tf.pad(fields["boxes"][view], padding), [regions, 4]),
    )
