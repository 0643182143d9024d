"""One text file beside each photo, `a.txt` or `a.jpg.txt` for `a.jpg`, with a caption on each line."""

import os
import posixpath
import re
from collections.abc import Sequence

from tfrecords_tools.annotations import splits
from tfrecords_tools.annotations.listing import CaptionedImage, Listing, some
from tfrecords_tools.annotations.photo_folder import folded
from tfrecords_tools.annotations.source import Source
from tfrecords_tools.io import files
from tfrecords_tools.io.photos import is_photo


def pairs(names: Sequence[str]) -> dict[str, str | None]:
    """Each photo among a folder's files, with its text file if it has one."""
    by_stem = {folded(posixpath.splitext(name)[0]): name for name in names if is_text(name)}
    photos = [name for name in names if is_photo(name)]
    return {p: by_stem.get(folded(p)) or by_stem.get(folded(posixpath.splitext(p)[0])) for p in photos}


def is_text(name: str) -> bool:
    return name.lower().endswith((".txt", ".caption"))


def read(folder: str, names: Sequence[str], source: Source) -> Listing:
    """If the photos are elsewhere, the text files alone name the images."""
    paired = pairs(names)
    if not any(paired.values()):
        paired = {posixpath.splitext(name)[0]: name for name in names if is_text(name)}
    split_of = splits.of_paths([posixpath.dirname(photo) for photo in paired])
    images, guesses = [], list[str]()
    for (photo, file), split in zip(paired.items(), split_of, strict=True):
        text = files.read_text(os.path.join(folder, file), source.encoding, guesses) if file else ""
        images.append(CaptionedImage(photo, photo, split, tuple(map(str.strip, re.split("[\r\n]", text)))))
    orphans = sorted(set(filter(is_text, names)) - set(paired.values()))
    notes = guesses[:3] + ([f"Text files with no photo, left out: {some(orphans)}."] if orphans else [])
    return Listing("a text file for each photo", images, notes)
