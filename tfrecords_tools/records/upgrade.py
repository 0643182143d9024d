"""Brings what earlier releases stored in a data folder to today's form, as it is read."""

from collections.abc import Mapping, Sequence
from typing import Any

from tfrecords_tools.io.terminal import log


def plan(stored: dict[str, Any]) -> dict[str, Any]:
    """A folder keeps the splits and the order of shards that it was begun with."""
    absent: dict[str, Any] = {"copies_together": False, "min_validation_photos": 0}
    if not stored.get("encoder"):
        return absent | stored
    absent |= {"shards_by_name": "encoder_precision" not in stored, "store_pixels": False}
    is_mirrored = stored["mirror"] and stored["views"] > 1  # A single view was stored as mirrored.
    return absent | {"encoder_precision": "float32"} | stored | {"mirror": is_mirrored}


def manifest(stored: dict[str, Any]) -> dict[str, Any]:
    return {"skipped": 0, "encoder_precision": "float32"} | stored


def shard_metadata(stored: dict[str, Any]) -> dict[str, Any]:
    """The first release recorded the digest of a shard's first photo alone."""
    first = stored.pop("first_photo", "")
    return {"photos": [first] if first else []} | stored


def warn_of_unchecked_photos(shards: Sequence[Any]) -> None:
    """Says which of the kept shards, given as their `ShardMetadata`, cannot be compared with the photos."""
    if unchecked := sum(len(shard.photos) < len(shard.names) for shard in shards):
        log.info(
            f"vrcda 0.1 wrote {unchecked} of the shards, and recorded only the first photo of each. "
            "If you have replaced other photos since, give --out_dir a new folder."
        )


def fingerprint_omits_splits(lengths: Mapping[str, list[int]], shard_size: int) -> bool:
    """Whether the splits follow from the records: train, val and test in turn, each ended by a short shard.

    Version 0.1 never put them in a fingerprint. So its runs recognise such data if it is prepared again.
    """
    ends = [shards[-1] for shards in lengths.values()]
    return [*lengths] == ["train", "val", "test"][: len(lengths)] and shard_size not in ends[:-1]
