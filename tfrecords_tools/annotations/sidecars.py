"""A file of captions beside each photo: `a.txt`, `a.jpg.txt`, `a.caption` or `a.json`."""

import collections
import contextlib
import dataclasses
import functools
import json
import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from typing import Any, Self

from tfrecords_tools.annotations import columns, records, splits
from tfrecords_tools.annotations.embedded import Photo
from tfrecords_tools.annotations.listing import CaptionedImage, Listing
from tfrecords_tools.annotations.source import Source
from tfrecords_tools.io import files
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.names import folded, is_photo, some

_SUFFIXES = (".caption", ".txt")  # Where a photo has both, taggers write the second.


def is_text(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def is_blank(path: str) -> bool:
    """Whether a text file holds only white space, as a failed job leaves it."""
    try:
        return not files.read_text(path).strip()
    except (UserError, OSError):
        return False


def has_text_pairs(names: Sequence[str]) -> bool:
    """Whether any photo among a folder's files has a text file."""
    stems = {_stem(name) for name in names if is_text(name)}
    return any(folded(name) in stems or _stem(name) in stems for name in names if is_photo(name))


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
    lines = [line.strip() for line in re.split("\r*\n|\r", text.strip())]
    if source.whole_files:
        return ["\n".join(lines)]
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


def read_samples(
    format: str, path: str, samples: dict[str, dict[str, Any]], source: Source, photos: Sequence[Photo] = ()
) -> Listing:
    """Reads each photo's fields as a record, with its name and the split that its folder is named for."""
    named = splits.of_paths([posixpath.dirname(photo) for photo in samples])
    rows = [
        (photo, ({"split": split} if split else {}) | fields | {"file_name": photo})
        for (photo, fields), split in zip(samples.items(), named, strict=True)
    ]
    source = dataclasses.replace(source, image_column=source.image_column or "file_name")
    return records.read(format, path, rows, source, photos)


class Folder:
    """The sidecars that lie directly in one folder. `vrcda caption --sidecars` asks it what has a caption.

    Args:
        root: The folder that the names start from.
        names: The files.
        source: The settings for reading them.
    """

    def __init__(self, root: str, names: Sequence[str], source: Source) -> None:
        self._root, self._names, self._source = root, names, source
        flagged = {f".{name.strip('. ').lower()}" for name in source.caption_columns}
        self.preferred, self.other = sorted(_SUFFIXES, key=lambda suffix: suffix not in flagged)
        self._by_stem = collections.defaultdict(list)
        for name in sorted(filter(is_text, names), key=lambda name: _suffix(name) != self.preferred):
            self._by_stem[_stem(name)].append(name)
        # Where photos have both kinds of text file, the other kind holds tags, and is not read.
        self.has_both_kinds = any(
            len({_suffix(name) for name in group if not is_blank(os.path.join(root, name))}) > 1
            for group in self._by_stem.values()
            if len(group) > 1
        )

    @classmethod
    def at(cls, path: str) -> Self:
        return cls(path, files.children(path) if files.is_folder(path or ".") else [], Source((path or ".",)))

    @functools.cached_property
    def suffix(self) -> str:
        """That of a new text file."""
        is_only_kind = {_suffix(name) for name in self._names if is_text(name)} == {self.preferred}
        return self.preferred if self.has_both_kinds or is_only_kind else ".txt"

    def text_files(self, photo: str) -> list[str]:
        """The files that may hold a photo's captions. The first that is not blank does."""
        stems = [folded(photo), _stem(photo)] if is_photo(photo) else [folded(photo)]
        found = [name for stem in stems for name in self._by_stem.get(stem, ())]
        return [name for name in found if not self.has_both_kinds or _suffix(name) == self.preferred]

    @functools.cached_property
    def json_captions(self) -> dict[str, tuple[str, ...]]:
        """The captions in photos' JSON files, which count where a photo has none in a text file."""
        with contextlib.suppress(UserError):  # They may hold no captions at all.
            if json_pairs(self._names):
                images = _read_json(self._root, self._names, self._source).images
                return {image.name: image.captions for image in images if any(map(str.strip, image.captions))}
        return {}

    def captions(self, photo: str) -> tuple[str, ...]:
        for name in self.text_files(photo):
            path = os.path.join(self._root, name)
            captions = captions_in(files.read_text(path, self._source.encoding), path, self._source)
            if any(captions):
                return tuple(captions)
        return self.json_captions.get(photo, ("",))


def read(folder: str, names: Sequence[str], source: Source) -> Listing:
    """Reads the sidecars among a folder's files. If the photos are elsewhere, text files name the images."""
    has_text = has_text_pairs(names)
    if not has_text and json_pairs(names):
        return _read_json(folder, names, source)
    require(
        any(map(is_text, names)),
        f"{folder} holds no captions: no caption file, no shards, and no .txt or .json file beside a photo.",
    )
    grouped = collections.defaultdict(list)
    for name in names:
        grouped[posixpath.dirname(name)].append(name)
    folders = {parent: Folder(folder, group, source) for parent, group in grouped.items()}
    stems = dict.fromkeys(posixpath.splitext(name)[0] for name in names if is_text(name))
    photos = list(filter(is_photo, names) if has_text else stems)
    parents = [posixpath.dirname(photo) for photo in photos]
    images = [
        CaptionedImage(photo, photo, split, folders[parent].captions(photo))
        for photo, parent, split in zip(photos, parents, splits.of_paths(parents), strict=True)
    ]
    notes = [
        f"Photos have a .caption and a .txt file. The {both.preferred} files are read, "
        f"and --caption_columns={both.other[1:]} reads the others in their place."
        for both in folders.values()
        if both.has_both_kinds
    ][:1]
    owned = {stem for photo in photos for stem in (folded(photo), _stem(photo))}
    if unread := sorted(name for name in names if is_text(name) and _stem(name) not in owned):
        notes.append(f"Text files with no photo of their own, left out: {some(unread)}.")
    return Listing("a text file for each photo", images, notes)


def _read_json(folder: str, names: Sequence[str], source: Source) -> Listing:
    samples = {}
    for photo, file in json_pairs(names).items():
        path = os.path.join(folder, file)
        samples[photo] = fields_in(files.read_text(path, source.encoding), path)
    samples |= {name: {} for name in names if is_photo(name) and name not in samples}
    return read_samples("a JSON file for each photo", folder, samples, source)


def _suffix(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def _stem(name: str) -> str:
    return folded(posixpath.splitext(name)[0])
