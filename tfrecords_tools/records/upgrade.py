"""Brings what the first release stored in a data folder to today's form, as it is read."""

from typing import Any


def plan(stored: dict[str, Any]) -> dict[str, Any]:
    defaults = {"encoder_precision": "float32", "store_pixels": False}
    return defaults | stored if stored.get("encoder") else stored


def shard_metadata(stored: dict[str, Any]) -> dict[str, Any]:
    """It recorded the digest of a shard's first photo alone."""
    first = stored.pop("first_photo", "")
    return {"photos": [first] if first else []} | stored


def orders_shards_by_name(stored_plan: dict[str, Any]) -> bool:
    """Whether a folder ignores where its photos lie in the data set's own shards."""
    return "encoder_precision" not in stored_plan
