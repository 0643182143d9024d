"""Makes one image of all the entries that name the same photo."""

import collections
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence

from tfrecords_tools.annotations.listing import CaptionedImage
from tfrecords_tools.annotations.splits import UNLISTED
from tfrecords_tools.io.names import folded, normalized, some
from tfrecords_tools.io.terminal import log

_PRECEDENCE = ["test", "val", "restval", "train", UNLISTED, None]  # So a held-out image never trains.


def merge(entries: Iterable[CaptionedImage], file_of: Callable[[str], str | None]) -> list[CaptionedImage]:
    """Gives one image for each photo, in one split.

    Args:
        entries: The rows of all the files.
        file_of: The file that a name means, or None if that is unknown.
    """
    images, found = [], collections.defaultdict(list)
    for group in _by_photo(entries, file_of):
        name, named_splits = group[0].name, {entry.split for entry in group}
        split = min(named_splits, key=_PRECEDENCE.index)
        if len(named_splits - {None, UNLISTED}) > 1:
            found["Images in two splits, kept in the held-out one only"].append(name)
        if len(_spellings(group)) > 1:
            found["Names that differ in letter case alone, read as one image"].append(name)
        own = [entry.captions for entry in group if entry.split in (split, None)]
        if len(once := _without_repeated_lists(own)) < len(own):
            found["Images whose list of captions is repeated on several rows, and read once"].append(name)
        captions = [caption for held in once for caption in held]
        known = set(captions)
        others = [entry for entry in group if entry.split not in (split, None)]
        captions += [caption for entry in others for caption in entry.captions if caption not in known]
        images.append(CaptionedImage(name, group[0].id, split, tuple(filter(str.strip, captions))))
    if len({str(image.id) for image in images}) < len(images):
        log.info("Some images share an id, so names stand for ids in results and features.")
        images = [dataclasses.replace(image, id=image.name) for image in images]
    for finding, names in found.items():
        log.info(f"{finding}: {some(names)}.")
    return images


def _by_photo(
    entries: Iterable[CaptionedImage], file_of: Callable[[str], str | None]
) -> Iterator[list[CaptionedImage]]:
    """Groups entries. `a.jpg` and `A.JPG` are one photo, unless they are two files or have two ids."""
    groups = collections.defaultdict(list)
    for entry in entries:
        groups[folded(entry.name)].append(entry)
    for group in groups.values():
        if len(_spellings(group)) == 1:
            yield group
            continue
        by_photo = collections.defaultdict(list)
        for entry in group:
            by_photo[file_of(entry.name) or (None if entry.id == entry.name else entry.id)].append(entry)
        yield from by_photo.values()


def _spellings(group: Sequence[CaptionedImage]) -> set[str]:
    return set(map(normalized, {entry.name for entry in group}))


def _without_repeated_lists(rows: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """TextCaps has a row for each caption, with the whole list in each. Two people may write one caption."""
    seen, kept = set(), []
    for captions in rows:
        if captions not in seen or sum(map(bool, captions)) < 2:
            kept.append(captions)
        seen.add(captions)
    return kept
