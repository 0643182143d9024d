"""Which split each image is in: as the data says, as lists beside it say, or by a seeded draw."""

import collections
import dataclasses
import hashlib
import os
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Sequence

from tfrecords_tools.annotations.listing import CaptionedImage, Listing, some
from tfrecords_tools.annotations.source import Source
from tfrecords_tools.io import files
from tfrecords_tools.io.errors import require

SPELLINGS = {
    **dict.fromkeys(["train", "training", "训练", "训练集"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "dev", "eval", "验证", "验证集"], "val"),
    **dict.fromkeys(["test", "testing", "测试", "测试集"], "test"),
    "restval": "restval",
}
UNLISTED = "unlisted"
_PRECEDENCE = ["test", "val", "restval", "train", UNLISTED, None]  # So a held-out image never trains.
_LIST = re.compile(r"(?:.*\.)?(train|dev|val|test)(?:Images)?\.txt", re.IGNORECASE)


def spelled(word: str) -> str | None:
    """The split that a word such as `Validation` means."""
    return SPELLINGS.get(unicodedata.normalize("NFKC", word).strip().rstrip(".").lower())


def parse(value: object, place: str) -> str | None:
    """The split in a file's field, which may be empty."""
    word = "" if value is None else str(value).strip()
    split = spelled(word)
    require(split or not word, f"{place}: {word[:40]!r} is not a split. Write train, val or test.")
    return split


def of_paths(paths: Sequence[str]) -> list[str | None]:
    """The splits that names such as `captions_val2017.json` speak of, provided that they differ."""
    named = [_named_in(path) for path in paths]
    return named if len(set(named)) > 1 else [None] * len(paths)


def _named_in(path: str) -> str | None:
    for part in reversed(path.split("/")):
        words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", part)
        if found := {SPELLINGS[word.lower()] for word in words if word.lower() in SPELLINGS}:
            return found.pop() if len(found) == 1 else None
    return None


def from_lists(listing: Listing, folder: str) -> Listing:
    """Gives images the splits of lists such as `Flickr_8k.devImages.txt`, if the folder has any."""
    known = {}
    for image in listing.images:
        known[image.name] = known[os.path.splitext(image.name)[0]] = image.name
    listed, used = collections.defaultdict(list), []
    for file in files.children(folder):
        if match := _LIST.fullmatch(file):
            lines = map(str.strip, files.read_text(os.path.join(folder, file)).splitlines())
            names = {known[line] for line in lines if line in known}
            used += [file] if names else []
            for name in names:
                listed[name].append(SPELLINGS[match[1].lower()])
    if not used:
        return listing
    rest = UNLISTED if any("train" in found for found in listed.values()) else "train"
    images = [dataclasses.replace(i, split=s) for i in listing.images for s in listed.get(i.name, [rest])]
    return dataclasses.replace(
        listing, images=images, notes=[*listing.notes, f"Splits are from {', '.join(used)}."]
    )


def merge(entries: Iterable[CaptionedImage], notes: list[str]) -> list[CaptionedImage]:
    """One entry for each image, in one split."""
    groups = collections.defaultdict(list)
    for entry in entries:
        groups[posixpath.normpath(unicodedata.normalize("NFC", entry.name).replace("\\", "/"))].append(entry)
    images, doubled = [], []
    for group in groups.values():
        name, found = group[0].name, {entry.split for entry in group}
        split = min(found, key=_PRECEDENCE.index)
        if len(found - {None, UNLISTED}) > 1:
            doubled.append(name)
        own = [c for entry in group if entry.split in (split, None) for c in entry.captions]
        others = [
            c for entry in group if entry.split not in (split, None) for c in entry.captions if c not in own
        ]
        images.append(CaptionedImage(name, group[0].id, split, tuple(c for c in own + others if c.strip())))
    if len({str(image.id) for image in images}) < len(images):
        notes.append("Some images share an id, so names stand for ids in results and features.")
        images = [dataclasses.replace(image, id=image.name) for image in images]
    if doubled:
        notes.append(f"Images in two splits, kept in the held-out one only: {some(doubled)}.")
    return images


def settle(images: list[CaptionedImage], source: Source, notes: list[str]) -> list[CaptionedImage]:
    """Puts each image in train, val or test, or in None if it is left out."""
    split_of: dict[str, str | None] = {}
    left_out = collections.defaultdict(list)
    for image in images:
        if not image.captions:
            left_out["with no caption"].append(image.name)
        elif re.search("[\ud800-\udfff]", f"{image.name} {image.id}"):
            left_out["whose names are not UTF-8"].append(ascii(image.name))
        elif image.split == UNLISTED:
            left_out["in no split"].append(image.name)
        elif image.split == "restval" and not source.restval:
            left_out["in restval"].append(image.name)
        else:
            split_of[image.name] = "train" if image.split in ("restval", None) else image.split
    notes += [f"Images {reason}, left out: {some(names)}." for reason, names in left_out.items()]

    fractions = {} if "val" in split_of.values() else {"val": source.val_fraction}
    if all(image.split is None for image in images):
        fractions = {"test": source.test_fraction, **fractions}
    pool = [name for name, split in split_of.items() if split == "train"]
    for split, names in _draw(pool, fractions, source.split_seed).items():
        split_of |= dict.fromkeys(names, split)
        notes.append(
            f"The data names no {split} split, so --{split}_fraction drew {len(names):,} of its images."
        )
    return [CaptionedImage(i.name, i.id, split_of.get(i.name), i.captions) for i in images]


def _draw(names: list[str], fractions: dict[str, float], seed: int) -> dict[str, list[str]]:
    """Held-out names, whatever order they come in. A split gets one at least, if there are three to share."""
    rest = sorted(names, key=lambda name: hashlib.sha256(f"{seed} {name}".encode()).digest())
    drawn = {}
    for split, fraction in fractions.items():
        count = max(round(fraction * len(names)), fraction > 0 and len(names) > len(fractions))
        drawn[split], rest = rest[:count], rest[count:]
    return {split: names for split, names in drawn.items() if names}
