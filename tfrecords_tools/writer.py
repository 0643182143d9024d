"""Writes a data folder shard by shard, so that a job can be killed, resumed, or shared with others.

The plan comes first. Each shard appears whole, and then its receipt. Whichever job finds all the
receipts there writes the indexes and, last, the manifest.
"""

import dataclasses
import hashlib
import os
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrecords_tools import schema, storage
from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.dataset import FORMAT_VERSION, MANIFEST, PLAN, index_name, shard_name
from tfrecords_tools.errors import require

Shard = tuple[str, int]  # A split and a number.


@dataclasses.dataclass
class Receipt:
    """What a whole shard holds."""

    names: list[str] = dataclasses.field(default_factory=list)
    regions: int = 0
    channels: int = 0
    digest: str = ""


class ShardWriter:
    """Streams records to a scratch file, which `close` turns into the shard."""

    def __init__(self, folder: str, shard: Shard) -> None:
        self._path = os.path.join(folder, shard_name(*shard))
        self._receipt_path = _receipt_path(folder, shard)
        for abandoned in _scratch_files(folder, shard):
            tf.io.gfile.remove(abandoned)
        self._scratch = f"{self._path}.{uuid.uuid4().hex}{storage.UNFINISHED}"
        self._records = tf.io.TFRecordWriter(self._scratch)
        self._digest = hashlib.sha256()
        self._receipt = Receipt()

    def add(self, image: CaptionedImage, regions: np.ndarray, boxes: np.ndarray) -> None:
        """Adds an image with `regions` [views, R, C] and `boxes` [views, R, 4]."""
        record = schema.serialize(image, regions, boxes)
        self._records.write(record)
        self._digest.update(record)
        self._receipt.names.append(image.name)
        self._receipt.regions = max(self._receipt.regions, regions.shape[1])
        self._receipt.channels = regions.shape[2]

    def close(self) -> None:
        self._records.close()
        tf.io.gfile.rename(self._scratch, self._path, overwrite=True)
        self._receipt.digest = self._digest.hexdigest()
        storage.write_json(self._receipt_path, dataclasses.asdict(self._receipt))


def begin(folder: str, plan: dict[str, Any]) -> None:
    """Claims a new or empty folder for a plan, or checks that the folder was begun with the same plan."""
    path = os.path.join(folder, PLAN)
    if not tf.io.gfile.exists(path):
        storage.require_empty(folder, "--out_dir")
        storage.write_json(path, {"format_version": FORMAT_VERSION, **plan})
    begun = storage.read_manifest(path, FORMAT_VERSION)
    changes = [f"{key}: {begun.get(key)}, now {now}" for key, now in plan.items() if begun.get(key) != now]
    require(
        not changes,
        f"{folder} was prepared with other settings ({'; '.join(changes)}). "
        "Use the same ones, or give --out_dir a new folder.",
    )


def is_whole(folder: str, shard: Shard) -> bool:
    paths = (_receipt_path(folder, shard), os.path.join(folder, shard_name(*shard)))
    return all(tf.io.gfile.exists(path) for path in paths)


def finish(
    folder: str, shards: Sequence[Shard], images: Sequence[CaptionedImage], facts: Mapping[str, Any]
) -> None:
    """Writes the indexes, the files that tensorflow-datasets reads, and the manifest with `facts` in it."""
    receipts = {shard: Receipt(**storage.read_json(_receipt_path(folder, shard))) for shard in shards}
    by_name = {(image.split, image.name): image for image in images}
    indexes: dict[str, list[CaptionedImage]] = {}
    for (split, _), receipt in receipts.items():
        for name in receipt.names:
            indexes.setdefault(split, []).append(by_name[split, name])
    for split, index in indexes.items():
        rows = [{"name": image.name, "id": image.id, "captions": image.captions} for image in index]
        storage.write_json(os.path.join(folder, index_name(split)), rows)

    lengths = {split: [len(r.names) for (s, _), r in receipts.items() if s == split] for split in indexes}
    channels = max(receipt.channels for receipt in receipts.values())
    storage.write_json(os.path.join(folder, "features.json"), schema.tfds_features(channels))
    storage.write_json(os.path.join(folder, "dataset_info.json"), _tfds_info(lengths))
    manifest = {
        "format_version": FORMAT_VERSION,
        **facts,
        "regions": max(receipt.regions for receipt in receipts.values()),
        "channels": channels,
        "fingerprint": hashlib.sha256("".join(r.digest for r in receipts.values()).encode()).hexdigest()[:16],
        "shard_lengths": lengths,
    }
    storage.write_json(os.path.join(folder, MANIFEST), manifest)


def _tfds_info(lengths: Mapping[str, list[int]]) -> dict[str, Any]:
    template = "{SPLIT}-{SHARD_INDEX}.{FILEFORMAT}"
    splits = [{"name": s, "shardLengths": n, "filepathTemplate": template} for s, n in lengths.items()]
    return {"name": "vrcda", "version": f"{FORMAT_VERSION}.0.0", "fileFormat": "tfrecord", "splits": splits}


def _receipt_path(folder: str, shard: Shard) -> str:
    return os.path.join(folder, "receipts", f"{shard_name(*shard)}.json")


def _scratch_files(folder: str, shard: Shard) -> list[str]:
    prefix = f"{shard_name(*shard)}."
    return [os.path.join(folder, name) for name in tf.io.gfile.listdir(folder) if name.startswith(prefix)]
