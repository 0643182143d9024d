"""Brings what earlier releases stored in a data folder to today's form, as it is read."""

from typing import Any


def plan(stored: dict[str, Any]) -> dict[str, Any]:
    """A folder keeps the splits and the order of shards that it was begun with."""
    defaults = {"copies_together": False, "shards_by_name": "encoder_precision" not in stored}
    if stored.get("encoder"):
        return defaults | {"encoder_precision": "float32", "store_pixels": False} | stored
    return defaults | stored


def manifest(stored: dict[str, Any]) -> dict[str, Any]:
    return {"skipped": 0, "encoder_precision": "float32"} | stored


def shard_metadata(stored: dict[str, Any]) -> dict[str, Any]:
    """The first release recorded the digest of a shard's first photo alone."""
    first = stored.pop("first_photo", "")
    return {"photos": [first] if first else []} | stored
