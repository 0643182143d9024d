"""Karpathy's JSON: `images`, each with its file name, split and sentences."""

import posixpath
from typing import Any

from tfrecords_tools.annotations import splits
from tfrecords_tools.annotations.listing import CaptionedImage, Listing, identifier, texts
from tfrecords_tools.io.errors import UserError


def read(path: str, document: dict[str, Any]) -> Listing:
    entries = enumerate(document["images"], start=1)
    return Listing("Karpathy JSON", [_image(entry, f"{path}, image {number}") for number, entry in entries])


def _image(entry: Any, place: str) -> CaptionedImage:
    if not isinstance(entry, dict) or not entry.get("filename"):
        raise UserError(f"{place} has no filename. Add it, or remove the entry.")
    name = posixpath.join(*(str(entry.get(key) or "").strip() for key in ("filepath", "filename")))
    image_id = next(
        (identifier(entry[key]) for key in ("cocoid", "imgid") if entry.get(key) is not None), name
    )
    return CaptionedImage(
        name, image_id, splits.parse_field(entry.get("split"), place), texts(entry.get("sentences"))
    )
