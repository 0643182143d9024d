"""A folder with a text file for each photo: `a.txt`, `a.jpg.txt` or `a.caption`, with a caption a line."""

import os
import posixpath
import re
from collections.abc import Sequence

from tfrecords_tools.annotations import splits
from tfrecords_tools.annotations.listing import CaptionedImage, Listing
from tfrecords_tools.annotations.source import Source
from tfrecords_tools.io import files
from tfrecords_tools.io.errors import require
from tfrecords_tools.io.names import folded, is_photo, some

_SUFFIXES = (".caption", ".txt")  # Where a photo has both, taggers write the second.


def is_text(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def pairs(names: Sequence[str]) -> dict[str, str | None]:
    """Each photo among a folder's files, with its text file if it has one."""
    by_stem = {_stem(name): name for name in names if is_text(name)}
    return {name: by_stem.get(folded(name)) or by_stem.get(_stem(name)) for name in names if is_photo(name)}


def read(folder: str, names: Sequence[str], source: Source) -> Listing:
    """Reads the text files among a folder's files. If the photos are elsewhere, these name the images."""
    require(
        any(map(is_text, names)),
        f"{folder} holds no captions: no caption file, no shards, and no .txt file beside a photo.",
    )
    names, notes = _of_one_kind(names, source)
    paired = pairs(names)
    if not any(paired.values()):
        paired = {posixpath.splitext(name)[0]: name for name in names if is_text(name)}
    split_of = splits.of_paths([posixpath.dirname(photo) for photo in paired])
    images, guesses = [], list[str]()
    for (photo, file), split in zip(paired.items(), split_of, strict=True):
        text = files.read_text(os.path.join(folder, file), source.encoding, guesses) if file else ""
        images.append(CaptionedImage(photo, photo, split, tuple(map(str.strip, re.split("[\r\n]", text)))))
    if unread := sorted(set(filter(is_text, names)) - set(paired.values())):
        notes.append(f"Text files with no photo of their own, left out: {some(unread)}.")
    return Listing("a text file for each photo", images, guesses[:3] + notes)


def _of_one_kind(names: Sequence[str], source: Source) -> tuple[Sequence[str], list[str]]:
    """Where photos have both kinds of text file, the files without one of the kinds, and a note."""
    if not set.intersection(*({_stem(n) for n in names if n.lower().endswith(end)} for end in _SUFFIXES)):
        return names, []
    flagged = {f".{name.strip('. ').lower()}" for name in source.caption_columns}
    used, other = sorted(_SUFFIXES, key=lambda suffix: suffix not in flagged)
    note = (
        f"Photos have a .caption and a .txt file. The {used} files are read, "
        f"and --caption_columns={other[1:]} reads the others in their place."
    )
    return [name for name in names if not name.lower().endswith(other)], [note]


def _stem(name: str) -> str:
    return folded(posixpath.splitext(name)[0])
