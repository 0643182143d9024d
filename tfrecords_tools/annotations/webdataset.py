"""WebDataset's tar shards: `0001.jpg` with `0001.txt` or `0001.json`. Nothing is unpacked."""

import collections
import dataclasses
import math
import posixpath
import re
import tarfile
from typing import Any

from tfrecords_tools.annotations import embedded, sidecars
from tfrecords_tools.annotations.listing import Listing
from tfrecords_tools.annotations.source import Source
from tfrecords_tools.io import files
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.names import is_photo, some

MAX_TEXT_BYTES = 2**22
_TEXTS = (".caption", ".txt", ".text")  # The earlier one holds the captions, if a photo has several.
_MAX_PADDING = 2**24


def read(path: str, source: Source) -> Listing:
    """Reads the names and the captions, and notes where each photo lies."""
    photos, texts = _members(path)
    samples: dict[str, dict[str, Any]] = {name: {} for name in photos}
    owners, damaged = _owners(photos, texts), []
    for name, (fitting, extension) in owners.items():
        require(
            len(fitting) == 1, f"{path}: {name} may belong to {' or '.join(fitting[:3])}. Keep one photo."
        )
        sample, text = samples[fitting[0]], files.decode(texts[name], f"{path}: {name}", source.encoding)
        if extension.endswith(".json"):
            try:
                sample |= sidecars.fields_in(text, name)
            except UserError:
                damaged.append(name)
        else:  # `0001.0.txt` and `0001.1.txt` are of one kind.
            captions = sidecars.captions_in(text, f"{path}: {name}", source)
            sample.setdefault(re.sub(r"\.\d+(?=\.)", "", extension), []).extend(captions)
    require(
        any(samples.values()),
        f"{path} is a tar file, but not one with a .txt or .json file beside each photo. "
        "Unpack it, and give --annotations the caption file.",
    )

    starts = [0] if files.is_gzipped(path) else None
    shard = embedded.Shard(path, embedded.at_spans([*photos.values()]), starts)
    kinds = tuple(kind for kind in _TEXTS if any(kind in sample for sample in samples.values()))
    source = dataclasses.replace(source, caption_columns=source.caption_columns or kinds[:1])
    inside = [embedded.Photo(shard, number) for number in range(len(photos))]
    listing = sidecars.read_samples("WebDataset tar", path, samples, source, inside)
    left_out = {"with no photo": [name for name in texts if name not in owners], "that are damaged": damaged}
    notes = [
        f"Files in {path} {reason}, left out: {some(held)}." for reason, held in left_out.items() if held
    ]
    return dataclasses.replace(listing, notes=[*listing.notes, *notes])


def _owners(photos: dict[str, Any], texts: dict[str, bytes]) -> dict[str, tuple[list[str], str]]:
    """As in a folder. By WebDataset's convention, `0001.txt` is also the caption of `0001.rgb.png`."""
    by_key = collections.defaultdict(list)
    for photo in photos:
        folder, file = posixpath.split(photo)
        by_key[posixpath.join(folder, file.partition(".")[0])].append(photo)
    stems = {name: posixpath.splitext(name) for name in texts}
    by_convention = {
        name: (by_key[key], suffix.lower()) for name, (key, suffix) in stems.items() if key in by_key
    }
    return by_convention | sidecars.owners(photos, texts)


def _members(path: str) -> tuple[dict[str, tuple[int, int]], dict[str, bytes]]:
    """Each photo's offset and size, and each text file's content."""
    photos: dict[str, tuple[int, int]] = {}
    texts: dict[str, bytes] = {}
    try:
        with files.open_decompressed(path) as file, tarfile.open(fileobj=file, mode="r:") as archive:
            for member in archive:
                name = posixpath.normpath(member.name)
                if not member.isreg() or posixpath.basename(name).startswith("."):
                    continue
                require(
                    name not in photos and name not in texts,
                    f"{path} holds {name} twice. Give each sample a key of its own.",
                )
                if is_photo(name):
                    photos[name] = member.offset_data, member.size
                elif name.lower().endswith((*_TEXTS, ".json")):
                    require(
                        member.size <= MAX_TEXT_BYTES,
                        f"{path}: {name} passes the limit of 4 MiB for one photo's captions. "
                        "If it has all the captions, unpack the tar file and give it to --annotations.",
                    )
                    file.seek(member.offset_data)
                    texts[name] = file.read(member.size)
            file.seek(end := archive.offset)  # `tarfile` takes a bad header for the end.
            rest = file.read(_MAX_PADDING)
    except tarfile.TarError as error:
        raise UserError(f"{path} is not a whole tar file ({error}). Copy it again.") from None
    # A download that reserved the file's size, and then stopped, leaves zeros in place of the rest.
    zeroed = any(text.endswith(bytes(4)) for text in texts.values())
    require(
        _is_padding(rest, end) and not zeroed,
        f"{path} is not a whole tar file: it is damaged or cut off at byte {end:,}, or another is joined "
        "to it there. Copy it again, and keep shards apart.",
    )
    return photos, texts


def _is_padding(rest: bytes, offset: int) -> bool:
    """Whether the bytes after the last member are two blocks of zeros, and no more than fill the last record.

    A record is 10 kB by default. With `tar -b`, it may be a power of two that divides the file's size.
    """
    size = offset + len(rest)
    record = max(tarfile.RECORDSIZE, math.gcd(size, _MAX_PADDING))
    return 0 < len(rest) < 2 * tarfile.BLOCKSIZE + record and not rest.strip(b"\0")
