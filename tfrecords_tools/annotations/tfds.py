"""A data set that tensorflow-datasets has built. Its photos stay in its records until they are asked for."""

import dataclasses
import itertools
import os
import shlex
from collections.abc import Iterator
from typing import IO, Any

import tensorflow as tf
import tensorflow_datasets as tfds

from tfrecords_tools.annotations import columns, embedded, records, splits
from tfrecords_tools.annotations.listing import Listing, identifier
from tfrecords_tools.annotations.source import Source
from tfrecords_tools.io import files
from tfrecords_tools.io.errors import UserError, require

_BEFORE, _AFTER = 12, 4  # The bytes that frame each record of a TFRecord file.


def read(name: str, source: Source) -> Listing:
    """Takes a name such as `coco_captions` or `my_set/config:1.0.0`, or a built folder. Downloads nothing."""
    info = _builder(name).info
    require(
        info.file_format in (None, tfds.core.FileFormat.TFRECORD),
        f"{name} is not stored as TFRecords. Build it again with --file_format=tfrecord.",
    )
    leaves = dict(_leaves(info.features))
    photo_keys = [key for key, leaf in leaves.items() if isinstance(leaf, tfds.features.Image)]
    photo_key = "image" if "image" in photo_keys else next(iter(photo_keys), None)
    text_keys = [key for key, leaf in leaves.items() if leaf.tf_dtype == tf.string]
    id_keys = [key for key in leaves if columns.is_named(key, columns.ID_NAMES)]
    name_keys = [key for key in text_keys if columns.is_named(key, columns.IMAGE_NAMES)]
    name_keys += [key for key in text_keys if key == "name" and not photo_key]  # As in a data folder.
    name_key = source.image_column or next(iter(name_keys), None)
    require(
        not name_key or name_key in leaves,
        f"{name} has no feature {name_key}. Give --image_column one of {', '.join(leaves)}.",
    )

    known = [split for split in info.splits if splits.parse_split(split)]
    rows, photos = [], []
    for split in known or info.splits:
        shards = (_examples(path, photo_key) for path in info.splits[split].filepaths)
        for number, (photo, fields) in enumerate(itertools.chain.from_iterable(shards)):
            record: dict[str, Any] = {key: _values(fields[key]) for key in text_keys}
            record |= {key: next(iter(_values(fields[key])), None) for key in id_keys}
            given = _values(fields[name_key]) if name_key else []
            own_id = record[id_keys[0]] if id_keys else number
            own = str(identifier(given[0])) if given else f"{split}/{own_id}"
            record |= {name_key or "file_name": own, "split": split if len(known) > 1 else None}
            rows.append((f"{split} example {number}", record))
            photos += [photo] if photo_key else []
    source = dataclasses.replace(source, image_column=name_key or "file_name")
    listing = records.read("tensorflow-datasets", name, rows, source, photos)
    others = sorted(set(info.splits) - set(known)) if known else []
    notes = [f"Splits of {name} that are not read: {', '.join(others)}."] if others else []
    return dataclasses.replace(listing, notes=[*listing.notes, *notes])


def _builder(name: str) -> Any:
    try:
        if files.is_file(os.path.join(name, "dataset_info.json")):
            return tfds.builder_from_directory(name)
        return tfds.core.read_only_builder.builder_from_files(name)
    except tfds.core.DatasetNotFoundError:
        # The `tfds build` command does not start without Apache Beam.
        build = f'import tensorflow_datasets as tfds; tfds.builder("{name}").download_and_prepare()'
        raise UserError(
            f"tensorflow-datasets has not built {name} here. Set TFDS_DATA_DIR to the folder that holds it, "
            f"or download and build it with: python -c {shlex.quote(build)}"
        ) from None
    except ValueError as error:
        raise UserError(
            f"tensorflow-datasets cannot open {name}: {str(error).strip().splitlines()[0]}"
        ) from None


def _leaves(feature: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """The features under their keys in a record, such as `captions/text`."""
    if isinstance(feature, tfds.features.Sequence):
        yield from _leaves(feature.feature, key)
    elif isinstance(feature, tfds.features.FeaturesDict):
        for name, below in feature.items():
            yield from _leaves(below, f"{key}/{name}" if key else name)
    elif isinstance(feature, tfds.features.Image | tfds.features.Tensor):
        yield key, feature


def _examples(path: Any, photo_key: str | None) -> Iterator[tuple[embedded.Photo, Any]]:
    """Where each example of a shard lies, and its fields."""
    spans: list[tuple[int, int]] = []

    def photos(file: IO[bytes], start: int) -> Iterator[bytes]:
        for record in embedded.at_spans(spans)(file, start):
            yield b"".join(_fields(record)[photo_key].bytes_list.value[:1])

    shard, offset = embedded.Shard(os.fspath(path), photos), _BEFORE
    for number, record in enumerate(tf.data.TFRecordDataset(shard.path).as_numpy_iterator()):
        spans.append((offset, len(record)))
        yield embedded.Photo(shard, number), _fields(record)
        offset += _BEFORE + len(record) + _AFTER


def _fields(record: bytes) -> Any:
    return tf.train.Example.FromString(record).features.feature


def _values(field: Any) -> list[str]:
    texts = [text.decode(errors="replace") for text in field.bytes_list.value]
    return texts or [str(number) for number in field.int64_list.value]
