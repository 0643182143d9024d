"""Writes a data folder shard by shard, so that a job can be killed, resumed, or shared with others.

The plan comes first. Each shard appears whole, and then its receipt. Whichever job finds all the
receipts there writes the indexes and, last, the manifest.
"""

import contextlib
import dataclasses
import hashlib
import json
import os
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf

from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.io import files, storage
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.storage import short_digest
from tfrecords_tools.records import data_folder, schema, upgrade
from tfrecords_tools.records.data_folder import FORMAT_VERSION, MANIFEST, PLAN, SPLITS, index_name, shard_name

Shard = tuple[str, int]  # A split and a number.

_FRAME = 16  # The bytes that a TFRecord file puts around each record.
# The keys by which the files that `finish` writes are known. An index has them in each row.
_OWN_KEYS = {
    **{index_name(split): {"name", "id", "captions"} for split in SPLITS},
    "features.json": {"pythonClassName", "featuresDict"},
    "dataset_info.json": {"name", "version", "fileFormat", "splits"},
    MANIFEST: {"format_version", "fingerprint", "shard_lengths"},
}


@dataclasses.dataclass
class ShardMetadata:
    """What a whole shard holds."""

    names: list[str] = dataclasses.field(default_factory=list)
    regions: int = 0
    channels: int = 0
    digest: str = ""
    size: int = 0
    photos: list[str] = dataclasses.field(default_factory=list)  # A digest of each name's file.


@dataclasses.dataclass(frozen=True)
class FolderWriter:
    path: str

    def check(self, plan: Mapping[str, Any]) -> None:
        """Refuses a folder unless it is new, empty, or begun with the same plan."""
        try:
            storage.require_empty(self.path, "--out_dir")
            return
        except UserError:
            # Asked second, since another job may be writing it.
            if not (begun := data_folder.read_plan(self.path)):
                raise
        self._require_own_files()
        changes = [_change(key, begun[key], now) for key, now in plan.items() if begun.get(key, now) != now]
        require(
            not changes,
            f"{self.path} was prepared with other settings ({'; '.join(changes)}). "
            "Use the same ones, or give --out_dir a new folder.",
        )

    def begin(self, plan: Mapping[str, Any]) -> None:
        """Claims the folder for a plan."""
        self.check(plan)
        if not files.exists(self._file(PLAN)):
            storage.write_json(self._file(PLAN), {"format_version": FORMAT_VERSION, **plan})

    def shard_path(self, shard: Shard) -> str:
        return self._file(shard_name(*shard))

    def receipt(self, shard: Shard) -> ShardMetadata | None:
        try:
            return self._read_receipt(shard)
        except (UserError, FileNotFoundError):  # Missing, or cut short by a power failure.
            return None

    def is_whole(self, shard: Shard) -> bool:
        receipt, path = self.receipt(shard), self.shard_path(shard)
        return bool(receipt and files.exists(path) and files.size(path) >= receipt.size)

    def has_others_than(self, shards: Sequence[Shard]) -> bool:
        held = {name for name in files.listdir(self.path) if name.endswith(".tfrecord")}
        return bool(held - {shard_name(*shard) for shard in shards})

    def install(self, shard: Shard, scratch: str, receipt: ShardMetadata) -> None:
        """Turns a scratch file into the shard, and removes those that killed jobs left of it."""
        before = self.receipt(shard)
        if not before or before.digest != receipt.digest:
            _remove(self._file(MANIFEST), self._receipt_path(shard))
        files.rename(scratch, self.shard_path(shard))
        storage.write_json(self._receipt_path(shard), dataclasses.asdict(receipt))
        for name in files.listdir(self.path):
            if name.startswith(shard_name(*shard)) and name.endswith(storage.UNFINISHED):
                _remove(self._file(name))

    def finish(
        self,
        shards: Sequence[Shard],
        images: Sequence[CaptionedImage],
        facts: Mapping[str, Any],
        shard_size: int,
    ) -> None:
        """Writes the indexes, the files that tensorflow-datasets reads, and the manifest with `facts`."""
        self._require_own_files()
        shards = sorted(shards, key=lambda shard: (SPLITS.index(shard[0]), shard[1]))
        receipts = {shard: self._read_receipt(shard) for shard in shards}
        by_name = {(image.split, image.name): image for image in images}
        indexes: dict[str, list[CaptionedImage]] = {}
        for (split, _), receipt in receipts.items():
            for name in receipt.names:
                indexes.setdefault(split, []).append(by_name[split, name])
        for split, index in indexes.items():
            rows = [{"name": image.name, "id": image.id, "captions": image.captions} for image in index]
            storage.write_json(self._file(index_name(split)), rows)

        lengths = {split: [len(r.names) for (s, _), r in receipts.items() if s == split] for split in indexes}
        channels = max(receipt.channels for receipt in receipts.values())
        storage.write_json(
            self._file("features.json"), schema.tfds_features(channels, facts.get("pixel_size"))
        )
        storage.write_json(self._file("dataset_info.json"), _tfds_info(lengths))
        manifest = {
            "format_version": FORMAT_VERSION,
            **facts,
            "regions": max(receipt.regions for receipt in receipts.values()),
            "channels": channels,
            "fingerprint": self._stored_fingerprint() or _fingerprint(receipts, lengths, shard_size),
            "shard_lengths": lengths,
            "skipped": len(images) - sum(map(len, indexes.values())),
        }
        storage.write_json(self._file(MANIFEST), manifest)

    def _require_own_files(self) -> None:
        """Refuses a file of the user's, such as their own `train.json`, where `finish` would write."""
        for name, keys in _OWN_KEYS.items():
            if files.exists(path := self._file(name)) and files.size(path):
                require(
                    _has_keys(path, keys),
                    f"{path} would be replaced, but `vrcda prepare` did not write it, or it is damaged. "
                    "Move it out of the folder.",
                )

    def _stored_fingerprint(self) -> str | None:
        """The manifest's fingerprint. It still holds, since a shard that changes removes the manifest."""
        try:
            return storage.read_json(self._file(MANIFEST)).get("fingerprint")
        except (UserError, FileNotFoundError):
            return None

    def _read_receipt(self, shard: Shard) -> ShardMetadata:
        return ShardMetadata(**upgrade.shard_metadata(storage.read_json(self._receipt_path(shard))))

    def _file(self, name: str) -> str:
        return os.path.join(self.path, name)

    def _receipt_path(self, shard: Shard) -> str:
        return self._file(data_folder.receipt_name(*shard))


class ShardWriter:
    """Streams records to a scratch file, which `commit` turns into the shard. A dry one only adds them up."""

    def __init__(self, folder: FolderWriter, shard: Shard, dry: bool = False) -> None:
        self._folder, self.shard = folder, shard
        self._scratch = f"{folder.shard_path(shard)}.{uuid.uuid4().hex}{storage.UNFINISHED}"
        self._file = None if dry else tf.io.TFRecordWriter(self._scratch)
        self._digest = hashlib.sha256()
        self.receipt = ShardMetadata(digest=self._digest.hexdigest())

    def add(
        self,
        image: CaptionedImage,
        regions: np.ndarray,
        boxes: np.ndarray,
        photo: str = "",
        png: bytes | None = None,
    ) -> None:
        """Adds an image: `regions` [views, R, C], `boxes` [views, R, 4], its photo's digest and pixels."""
        record, receipt = schema.serialize(image, regions, boxes, png), self.receipt
        if self._file:
            self._file.write(record)
        self._digest.update(record)
        receipt.names.append(image.name)
        receipt.regions, receipt.channels = max(receipt.regions, regions.shape[1]), regions.shape[2]
        receipt.digest, receipt.size = self._digest.hexdigest(), receipt.size + len(record) + _FRAME
        if photo:
            receipt.photos.append(photo)

    def commit(self) -> None:
        if self._file:
            self._file.close()
            if files.exists(self._scratch):  # Or else another job has written the shard meanwhile.
                self._folder.install(self.shard, self._scratch, self.receipt)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._file:
            with contextlib.suppress(tf.errors.OpError):  # A full disk has been reported already.
                self._file.close()
            _remove(self._scratch)


def _fingerprint(
    receipts: Mapping[Shard, ShardMetadata], lengths: Mapping[str, list[int]], shard_size: int
) -> str:
    """A digest of the records and of the split that each is in."""
    text = "".join(receipt.digest for receipt in receipts.values())
    if not upgrade.fingerprint_omits_splits(lengths, shard_size):
        text += json.dumps(lengths)
    return short_digest(text.encode())


def _has_keys(path: str, keys: set[str]) -> bool:
    try:
        stored = storage.read_json(path)
    except UserError:
        return False
    if isinstance(stored, list):
        return all(isinstance(row, dict) and row.keys() == keys for row in stored)
    return isinstance(stored, dict) and stored.keys() >= keys


def _change(key: str, before: Any, now: Any) -> str:
    if key == "annotations":
        return "other images, captions or splits"
    absent = "imported features" if key == "encoder" else "not given"
    return f"--{key} was {absent if before is None else before}, now {absent if now is None else now}"


def _remove(*paths: str) -> None:
    for path in paths:
        with contextlib.suppress(FileNotFoundError):  # Another job may remove it at the same moment.
            files.remove(path)


def _tfds_info(lengths: Mapping[str, list[int]]) -> dict[str, Any]:
    template = "{SPLIT}-{SHARD_INDEX}.{FILEFORMAT}"
    splits = [{"name": s, "shardLengths": n, "filepathTemplate": template} for s, n in lengths.items()]
    return {"name": "vrcda", "version": f"{FORMAT_VERSION}.0.0", "fileFormat": "tfrecord", "splits": splits}
