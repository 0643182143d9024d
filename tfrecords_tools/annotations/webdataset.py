"""WebDataset's tar shards: `0001.jpg` with `0001.txt` or `0001.json`. Nothing is unpacked."""

import dataclasses
import json
import posixpath
import re
import tarfile
from typing import Any

from tfrecords_tools.annotations import embedded, records
from tfrecords_tools.annotations.listing import Listing
from tfrecords_tools.annotations.source import Source
from tfrecords_tools.io import files
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.names import is_photo, some

MAX_TEXT_BYTES = 2**22
_TEXTS = (".caption", ".txt", ".text")  # The earlier one holds the captions, if a photo has several.


def read(path: str, source: Source) -> Listing:
    """Reads the names and the captions, and notes where each photo lies."""
    photos, texts = _members(path)
    samples: list[dict[str, Any]] = [{} for _ in photos]
    by_key: dict[str, dict[str, Any]] = {}
    for photo, sample in zip(photos, samples, strict=True):
        for key in _keys(photo.name):
            by_key.setdefault(key, sample)
    orphans, damaged = [], []
    for name, content in texts:
        if (own := next((by_key[key] for key in _keys(name)[1:] if key in by_key), None)) is None:
            orphans.append(name)
            continue
        try:
            own.update(_fields(name, content.decode(source.encoding or "utf-8-sig")))
        except ValueError:
            damaged.append(name)
    require(
        any(samples),
        f"{path} is a tar file, but not one with a .txt or .json file beside each photo, in "
        f"{source.encoding or 'UTF-8'}. Unpack it, and give --annotations the caption file.",
    )

    spans = [(photo.offset_data, photo.size) for photo in photos]
    shard = embedded.Shard(path, embedded.at_spans(spans), [0] if files.is_gzipped(path) else None)
    names = [posixpath.normpath(photo.name) for photo in photos]
    places = [(name, sample | {"file_name": name}) for name, sample in zip(names, samples, strict=True)]
    kinds = tuple(kind for kind in _TEXTS if any(kind in sample for sample in samples))
    source = dataclasses.replace(
        source,
        image_column=source.image_column or "file_name",
        caption_columns=source.caption_columns or kinds[:1],
    )
    inside = [embedded.Photo(shard, number) for number in range(len(photos))]
    listing = records.read("WebDataset tar", path, places, source, inside)
    left_out = {"with no photo": orphans, "that are damaged or in another --encoding": damaged}
    notes = [
        f"Files in {path} {reason}, left out: {some(held)}." for reason, held in left_out.items() if held
    ]
    return dataclasses.replace(listing, notes=[*listing.notes, *notes])


def _members(path: str) -> tuple[list[tarfile.TarInfo], list[tuple[str, bytes]]]:
    """The photos' headers, and the text files' names and contents."""
    photos, texts = [], []
    try:
        with files.open_decompressed(path) as file, tarfile.open(fileobj=file, mode="r:") as archive:
            for member in archive:
                if not member.isreg() or posixpath.basename(member.name).startswith("."):
                    continue
                if is_photo(member.name):
                    photos.append(member)
                elif _suffix(member.name) in (*_TEXTS, ".json"):
                    require(
                        member.size <= MAX_TEXT_BYTES,
                        f"{path}: {member.name} passes the limit of 4 MiB for one photo's captions. "
                        "If it has all the captions, unpack the tar file and give it to --annotations.",
                    )
                    file.seek(member.offset_data)
                    texts.append((member.name, file.read(member.size)))
    except tarfile.TarError as error:
        raise UserError(f"{path} is not a whole tar file ({error}). Copy it again.") from None
    return photos, texts


def _keys(name: str) -> list[str]:
    """A member's name, that without its last extension, and that without all, which is WebDataset's key."""
    folder, file = posixpath.split(posixpath.normpath(name))
    return [posixpath.join(folder, key) for key in (file, file.rpartition(".")[0], file.partition(".")[0])]


def _suffix(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def _fields(name: str, text: str) -> dict[str, Any]:
    """A JSON file's own keys, or a text file's lines under a key such as `.txt`."""
    if _suffix(name) != ".json":
        return {_suffix(name): [line.strip() for line in re.split("[\r\n]", text)]}
    value = json.loads(text, strict=False)
    return value if isinstance(value, dict) else {"captions": value}
