"""Karpathy's JSON: `images`, each with its file name, split and sentences."""

import posixpath
from typing import Any

from tfrecords_tools.annotations.listing import CaptionedImage, Listing


def read(document: dict[str, Any]) -> Listing:
    return Listing("Karpathy JSON", [_image(entry) for entry in document["images"]])


def _image(entry: dict[str, Any]) -> CaptionedImage:
    name = posixpath.join(entry.get("filepath", ""), entry["filename"])
    captions = tuple(s["raw"] if "raw" in s else " ".join(s["tokens"]) for s in entry["sentences"])
    return CaptionedImage(name, entry.get("cocoid", entry.get("imgid", name)), entry.get("split"), captions)
