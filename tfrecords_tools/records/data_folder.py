"""A prepared data folder, as training and evaluation read it."""

import dataclasses
import os
from typing import Any

from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.encoders import EncoderPrecision, EncoderSpec
from tfrecords_tools.io import files, paths, storage
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.records import upgrade

FORMAT_VERSION = 1
PLAN = "plan.json"  # Written first.
MANIFEST = "manifest.json"  # Written last.
SPLITS = ("train", "val", "test")


def shard_name(split: str, number: int) -> str:
    return f"{split}-{number:05}.tfrecord"


def receipt_name(split: str, number: int) -> str:
    return os.path.join("receipts", f"{shard_name(split, number)}.json")


def index_name(split: str) -> str:
    return f"{split}.json"


def read_plan(folder: str) -> dict[str, Any]:
    """What a folder was begun with. It is empty for a folder that `prepare` has not begun."""
    path = os.path.join(folder, PLAN)
    try:
        stored = storage.read_manifest(path, FORMAT_VERSION) if files.exists(path) else {}
    except OSError as error:
        raise UserError(f"vrcda cannot open {folder}: {error.strerror}") from error
    return upgrade.plan(stored) if {"annotations", "shard_size"} <= stored.keys() else {}


@dataclasses.dataclass(frozen=True)
class DataFolder:
    """What `prepare` wrote."""

    path: str
    encoder: EncoderSpec | None  # None if the features were imported.
    regions: int  # The most of any image.
    channels: int
    views: int  # Of each training image. Other images have one.
    fingerprint: str  # Of the records and their splits, wherever they lie.
    images_dir: str | None
    shard_lengths: dict[str, list[int]]
    skipped: int = 0  # Captioned images that had no readable photo or features.
    encoder_precision: EncoderPrecision | None = None  # None if the features were imported.
    pixel_size: tuple[int, int] | None = None  # The height and width of the photos in the records, if any.

    @classmethod
    def open(cls, path: paths.Path) -> "DataFolder":
        """Opens a finished data folder, or raises a `UserError` that says why it is none."""
        path = paths.expand(path)
        require(files.exists(path), f"{path} does not exist. Make it with `vrcda prepare`.")
        has_manifest = files.exists(stored := os.path.join(path, MANIFEST))
        require(
            has_manifest or not files.exists(os.path.join(path, PLAN)),
            f"{path} is unfinished. Run the same `vrcda prepare` again, and it resumes.",
        )
        manifest = upgrade.manifest(storage.read_manifest(stored, FORMAT_VERSION)) if has_manifest else {}
        keys = ("regions", "channels", "views", "fingerprint", "images_dir", "shard_lengths", "skipped")
        require(
            all(key in manifest for key in keys),
            f"{path} is not a data folder. Give the --out_dir of `vrcda prepare`.",
        )
        encoder = EncoderSpec.read(path) if manifest.get("encoder") else None
        return cls(
            path,
            encoder,
            **{key: manifest[key] for key in keys},
            encoder_precision=manifest["encoder_precision"] if encoder else None,
            pixel_size=tuple(size) if (size := manifest.get("pixel_size")) else None,
        )

    @property
    def splits(self) -> tuple[str, ...]:
        return tuple(self.shard_lengths)

    def images(self, split: str) -> list[CaptionedImage]:
        """A split's images in the order of its records, without reading the features."""
        self._require(split)
        return [
            CaptionedImage(name=row["name"], id=row["id"], split=split, captions=tuple(row["captions"]))
            for row in storage.read_json(os.path.join(self.path, index_name(split)))
        ]

    def photo_digests(self, split: str) -> dict[str, str]:
        """The digest of each photo's file, by the image's name. Imported features have none."""
        digests: dict[str, str] = {}
        for number in range(len(self.shard_lengths[split])):
            if files.exists(path := os.path.join(self.path, receipt_name(split, number))):
                metadata = upgrade.shard_metadata(storage.read_json(path))
                digests |= zip(metadata["names"], metadata["photos"], strict=False)
        return digests

    def shards(self, split: str) -> list[str]:
        """A split's TFRecord files, in order."""
        self._require(split)
        numbers = range(len(self.shard_lengths[split]))
        return [os.path.join(self.path, shard_name(split, number)) for number in numbers]

    def _require(self, split: str) -> None:
        require(split in self.splits, f"{self.path} has no {split} split. It has {', '.join(self.splits)}.")
