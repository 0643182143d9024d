"""A file of captions beside each photo: `a.txt`, `a.jpg.txt`, `a.caption` or `a.json`."""

import collections
import dataclasses
import json
import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from typing import Any

from tfrecords_tools.annotations import columns, records, splits
from tfrecords_tools.annotations.listing import CaptionedImage, Listing
from tfrecords_tools.annotations.source import Source
from tfrecords_tools.io import files
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.names import folded, is_photo, some

_SUFFIXES = (".caption", ".txt")  # Where a photo has both, taggers write the second.


def is_text(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def pairs(names: Sequence[str]) -> dict[str, str | None]:
    """Each photo among a folder's files, with its text file if it has one."""
    by_stem = {_stem(name): name for name in names if is_text(name)}
    return {name: by_stem.get(folded(name)) or by_stem.get(_stem(name)) for name in names if is_photo(name)}


def owners(photos: Iterable[str], others: Iterable[str]) -> dict[str, tuple[list[str], str]]:
    """For each file that is named after a photo, the photos that fit and the rest of its name.

    The longest name wins: `a.b.txt` is the `.txt` of `a.b.jpg`, or else the `.b.txt` of `a.jpg`.
    """
    by_name, found = collections.defaultdict(list), {}
    for photo in photos:
        by_name[folded(photo)].append(photo)
        by_name[_stem(photo)].append(photo)
    for file in others:
        name = folded(file)
        dots = (dot for dot in range(len(name) - 1, name.rfind("/"), -1) if name[dot] == ".")
        if dot := next((dot for dot in dots if name[:dot] in by_name), None):
            found[file] = by_name[name[:dot]], name[dot:]
    return found


def json_pairs(names: Sequence[str]) -> dict[str, str]:
    """Each photo that has a JSON file of its own, unless most JSON files belong to no photo."""
    documents = [name for name in names if name.lower().endswith(".json")]
    found = owners(filter(is_photo, names), documents)
    if not columns.mostly(found.__contains__, documents):
        return {}
    return {photo: file for file, (photos, _) in found.items() for photo in photos}


def captions_in(text: str, name: str, source: Source) -> list[str]:
    """The captions of one photo's text file."""
    if source.whole_files:
        return [" ".join(text.split())]
    lines = [line.strip() for line in re.split("\r*\n|\r", text.strip())]
    require(
        source.whole_files is False or all(lines) or not text.strip(),
        f"{name} has several paragraphs. Give --whole_files if each file is one caption, or --nowhole_files "
        "if each line is one.",
    )
    return lines


def fields_in(text: str, name: str) -> dict[str, Any]:
    """The keys of one photo's JSON file."""
    try:
        value = json.loads(text, strict=False)
    except ValueError as error:
        raise UserError(f"{name} is not valid JSON ({error}).") from None
    return value if isinstance(value, dict) else {"captions": value}


def as_records(samples: dict[str, dict[str, Any]]) -> list[tuple[str, dict[str, Any]]]:
    """Each photo's fields with its name, and with the split that its folder is named for."""
    named = splits.of_paths([posixpath.dirname(photo) for photo in samples])
    return [
        (photo, ({"split": split} if split else {}) | fields | {"file_name": photo})
        for (photo, fields), split in zip(samples.items(), named, strict=True)
    ]


def read(folder: str, names: Sequence[str], source: Source) -> Listing:
    """Reads the sidecars among a folder's files. If the photos are elsewhere, text files name the images."""

    def text_of(file: str | None) -> tuple[str, str]:
        path = os.path.join(folder, file or "")
        return files.read_text(path, source.encoding) if file else "", path

    if not any(pairs(names).values()) and (documents := json_pairs(names)):
        samples = {photo: fields_in(*text_of(file)) for photo, file in documents.items()}
        samples |= {name: {} for name in names if is_photo(name) and name not in samples}
        source = dataclasses.replace(source, image_column=source.image_column or "file_name")
        return records.read("a JSON file for each photo", folder, as_records(samples), source)
    require(
        any(map(is_text, names)),
        f"{folder} holds no captions: no caption file, no shards, and no .txt or .json file beside a photo.",
    )
    names, notes = _of_one_kind(names, source)
    paired = pairs(names)
    if not any(paired.values()):
        paired = {posixpath.splitext(name)[0]: name for name in names if is_text(name)}
    split_of = splits.of_paths([posixpath.dirname(photo) for photo in paired])
    images = [
        CaptionedImage(photo, photo, split, tuple(captions_in(*text_of(file), source)))
        for (photo, file), split in zip(paired.items(), split_of, strict=True)
    ]
    if unread := sorted(set(filter(is_text, names)) - set(paired.values())):
        notes.append(f"Text files with no photo of their own, left out: {some(unread)}.")
    return Listing("a text file for each photo", images, notes)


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
