"""Reads the files of a `Source`, and makes one set of images of them."""

import dataclasses
import functools
import json
import os

from tfrecords_tools.annotations import coco, files, flickr, karpathy, splits
from tfrecords_tools.annotations.listing import CaptionedImage, Listing
from tfrecords_tools.annotations.photo_folder import PhotoFolder
from tfrecords_tools.annotations.source import Source
from tfrecords_tools.errors import require


class Annotations:
    def __init__(self, format: str, images: list[CaptionedImage], notes: list[str], home: str) -> None:
        self.format = format
        self.images = [image for image in images if image.split]
        self.left_out = [image for image in images if not image.split]
        self.notes = notes
        self._home = home
        self._folder = functools.cache(PhotoFolder)

    def photo(self, image: CaptionedImage, images_dir: str | None) -> bytes:
        return files.read_bytes(self._folder(images_dir or self._home).locate(image.name))


def read(source: Source) -> Annotations:
    listings = [_listing(path, source) for path in source.annotations]
    notes = [note for listing in listings for note in listing.notes]
    images = splits.merge((image for listing in listings for image in listing.images), notes)
    require(images, f"{source.annotations[0]} holds no captions.")
    home = os.path.dirname(source.annotations[0]) or "."
    return Annotations(listings[0].format, splits.settle(images, source, notes), notes, home)


def _listing(path: str, source: Source) -> Listing:
    text = files.read_text(path)
    if not text.lstrip().startswith("{"):
        return splits.from_lists(flickr.read(text), os.path.dirname(path))
    document = json.loads(text)
    if "annotations" not in document:
        return karpathy.read(document)
    listing = coco.read(document)
    split = splits.named_in(path) if len(source.annotations) > 1 else None
    return dataclasses.replace(listing, images=[dataclasses.replace(i, split=split) for i in listing.images])
