"""Checks the photos of a set of annotations without decoding them: which are missing, and which leak."""

import collections
import dataclasses
import hashlib
from collections.abc import Callable, Hashable, Iterable

from tfrecords_tools.annotations.listing import CaptionedImage
from tfrecords_tools.annotations.reading import Annotations
from tfrecords_tools.io import files
from tfrecords_tools.io.errors import UserError


@dataclasses.dataclass(frozen=True)
class Audit:
    missing: list[str]  # For each photo that cannot be found, the reason.
    copies: list[list[CaptionedImage]]  # Images in different splits whose files hold the same bytes.

    @classmethod
    def of(cls, annotations: Annotations, images_dir: str | None) -> "Audit":
        annotations.folder(images_dir)  # A wrong folder is one mistake, not one for each photo.
        paths, missing = {}, []
        for image in annotations.images:
            try:
                if path := annotations.locate(image, images_dir):
                    paths[image] = path
            except UserError as error:
                missing.append(str(error))
        copies = [
            group
            for same_size in _across_splits(paths, lambda image: files.size(paths[image]))
            for group in _across_splits(same_size, lambda image: _digest(paths[image]))
        ]
        return cls(missing, copies)


def _across_splits(
    images: Iterable[CaptionedImage], key: Callable[[CaptionedImage], Hashable]
) -> list[list[CaptionedImage]]:
    """The groups of one key that reach into several splits."""
    groups = collections.defaultdict(list)
    for image in images:
        groups[key(image)].append(image)
    return [group for group in groups.values() if len({image.split for image in group}) > 1]


def _digest(path: str) -> bytes:
    return hashlib.sha256(files.read_bytes(path)).digest()
