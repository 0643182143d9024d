"""Finds the feature files, and joins their entries to the captioned images."""

import collections
import itertools
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import ModuleType

import numpy as np

from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.features import arrays, hdf5, tsv
from tfrecords_tools.features.entry import Entry
from tfrecords_tools.io import files, paths
from tfrecords_tools.io.errors import require
from tfrecords_tools.io.matching import Matcher
from tfrecords_tools.io.names import NameIndex, normalized, some
from tfrecords_tools.io.terminal import log

_READERS = {r"\.np[yz]$": arrays, r"\.(h5|hdf5?)$": hdf5, r"\.tsv(\.\d+)?(\.gz)?$": tsv}
_Groups = list[tuple[ModuleType, list[str]]]  # Files in their order, each run of them with its reader.


def stream(
    path: str, images: Iterable[CaptionedImage]
) -> Iterator[tuple[CaptionedImage, np.ndarray, np.ndarray]]:
    """Yields `(image, regions [R, C], boxes [R, 4])` once an image, in the files' own order.

    Boxes are x1 y1 x2 y2 as fractions of the photo, or zeros if unknown. Damaged entries are logged,
    and a later good copy is used. So are, at the end, the images that have no features.
    """
    waiting = dict.fromkeys(images)
    given = paths.split(path)
    given = [part if files.exists(part) else paths.expand(part.strip()) for part in given]
    found = [file for part in given for file in _files(part)]
    groups = [(reader, list(run)) for reader, run in itertools.groupby(found, _reader)]
    image_of, wanted = _lookup(groups, paths.common_folder(given), Matcher(waiting)), len(waiting)
    channels, first_key = None, None
    for entry in _entries(groups):
        first_key = first_key or os.path.basename(entry.key)
        image = image_of(entry.key)
        if image is None or image not in waiting:
            continue
        try:
            regions, boxes = entry.load()
        except Exception as error:  # NumPy, zipfile and h5py raise many kinds.
            log.info(f"Skipped {entry.place} (image {image.id}): {error}.")
            continue
        channels = channels or regions.shape[1]
        require(
            regions.shape[1] == channels,
            f"{entry.place} has {regions.shape[1]} channels, and the features before it {channels}. "
            "Give --features the output of one model.",
        )
        del waiting[image]
        yield image, regions, boxes
        if not waiting:
            return
    if waiting:
        log.info(f"Images with no features in {path}: {some([image.name for image in waiting])}.")
    if first_key and 0 < len(waiting) == wanted:
        example = next(iter(waiting))
        log.info(
            f"Features are matched by id or by name. These have keys like {first_key}, "
            f"and the captions have ids like {example.id} and names like {example.name}."
        )


def _lookup(
    groups: _Groups, root: str, matcher: Matcher[CaptionedImage]
) -> Callable[[str], CaptionedImage | None]:
    """From a key to its image. Listing a TSV's keys reads all of it, so that is done only if needed."""
    if all(reader is tsv for reader, _ in groups) and not matcher.has_two_readings:
        first = itertools.islice(_entries(groups), 8)
        if not any("/" in entry.key for entry in first):
            return lambda key: _assign(matcher, [key], root).get(key)
    return _assign(matcher, [entry.key for entry in _entries(groups)], root).get


def _entries(groups: _Groups) -> Iterator[Entry]:
    for reader, run in groups:
        yield from reader.entries(run)


def _files(path: str) -> list[str]:
    """A file, a folder's feature files, the shards `path.0`, `path.1`..., or a pattern's matches."""
    if files.is_file(path):
        return [path]
    if files.is_folder(path):
        found = [os.path.join(path, name) for name in files.walk(path) if _by_name(name)]
        require(found, f"{path} holds no .tsv, .npz, .npy or .hdf5 file. Give --features one that does.")
    else:
        found = files.glob(path) or _numbered(path)
        require(found, f"{path} does not exist. Give --features a file, a folder or a pattern.")
        found = [file for match in found for file in _files(match)]
    return sorted(found, key=lambda file: re.sub(r"\d+$", lambda number: number[0].zfill(9), file))


def _numbered(path: str) -> list[str]:
    """The shards `path.0`, `path.1` and so on."""
    folder, name = os.path.split(path)
    names = files.listdir(folder) if files.is_folder(folder or ".") else []
    shards = [os.path.join(folder, own) for own in names if re.match(rf"{re.escape(name)}\.[0-9]", own)]
    return shards or files.glob(f"{path}.[0-9]*")


def _by_name(path: str) -> ModuleType | None:
    return next((reader for end, reader in _READERS.items() if re.search(end, path.lower())), None)


def _reader(path: str) -> ModuleType:
    if reader := _by_name(path):
        return reader
    with files.open_bytes(path) as file:
        return hdf5 if file.read(4) == b"\x89HDF" else tsv


def _assign(matcher: Matcher[CaptionedImage], keys: Sequence[str], root: str) -> dict[str, CaptionedImage]:
    """Finds the images of all the keys at once.

    Args:
        matcher: Over the captioned images.
        keys: Ids, names, or the paths of one file an image without their extension.
        root: The folder that the user gave, whose own name only tells namesakes apart.

    Returns:
        The image of each key that is to be used.
    """
    keys = list(dict.fromkeys(keys))
    short = {key: key.removeprefix(f"{root.rstrip('/')}/") for key in keys}
    match = matcher.match(list(short.values()))
    for note in match.notes:
        log.info(f"Features: {note}")
    candidates, ambiguous = collections.defaultdict(list), []
    for key, image in zip(keys, match.images, strict=True):
        if rivals := match.ambiguous.get(short[key]):
            image = matcher.match([key]).images[0]
            ambiguous += [] if image else [f"{short[key]} may be {rivals[0].name} or {rivals[1].name}"]
        if image:
            candidates[image].append(key)
    assigned: dict[str, CaptionedImage] = {}
    for image, own in candidates.items():
        if len(own) > 1:
            own = [own[position] for position in NameIndex(short[key] for key in own).find(image.name)] or own
        if len({posixpath.dirname(normalized(key)) for key in own}) > 1:
            ambiguous.append(f"{image.name} may be {short[own[0]]} or {short[own[1]]}")
        else:
            assigned |= dict.fromkeys(own, image)
    if ambiguous:
        log.info(f"Features that are not used, since their names are ambiguous: {some(ambiguous)}.")
    return assigned
