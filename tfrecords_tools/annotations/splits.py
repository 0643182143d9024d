"""Which split each image is in: as the data says, as lists beside it say, or by a seeded draw."""

import collections
import dataclasses
import functools
import hashlib
import os
import posixpath
import re
import unicodedata
from collections.abc import Callable, Sequence

from tfrecords_tools.annotations.listing import CaptionedImage, Listing
from tfrecords_tools.annotations.source import DEFAULT_VAL_FRACTION, Source
from tfrecords_tools.io import files
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.matching import Matcher
from tfrecords_tools.io.names import some
from tfrecords_tools.io.terminal import log, quantity

SPELLINGS = {
    **dict.fromkeys(["train", "training", "训练", "训练集"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "dev", "eval", "验证", "验证集"], "val"),
    **dict.fromkeys(["test", "testing", "测试", "测试集"], "test"),
    "restval": "restval",
}
UNLISTED = "unlisted"
MIN_VALIDATION_PHOTOS = 50  # On fewer, validation CIDEr is mostly noise.
_MAX_VAL_FRACTION = 0.2  # The most that the default draw takes to reach them.
_LIST = re.compile(r"(?:.*\.)?(train|dev|val|test)(?:Images)?\.txt", re.IGNORECASE)
_OTHER_LIST = re.compile(
    r"(.*?)(training|train|dev|validation|valid|val|testing|test)"
    r"([-_. ]?(?:images?|imgs?|ids?|list|names|files|split|set)?\d*\.(?:txt|lst|list))",
    re.IGNORECASE,
)
_MAX_SETS = 20
_MAX_LIST_BYTES = 2**26
_RENAME = "name them train.txt, val.txt and test.txt"


@dataclasses.dataclass(frozen=True)
class DrawRules:
    """How held-out images are drawn. A data folder stores these, so it keeps its splits when resumed."""

    copies_together: bool = True  # Whether photos of the same bytes are drawn into the same split.
    min_validation_photos: int = MIN_VALIDATION_PHOTOS  # What the default draw holds out, if the data allows.


def parse_split(word: str) -> str | None:
    """The split that a word such as `Validation` means."""
    return SPELLINGS.get(unicodedata.normalize("NFKC", word).strip().rstrip(".").lower())


def parse_field(value: object, place: str) -> str | None:
    """The split in a file's field, which may be empty."""
    word = "" if value is None else str(value).strip()
    split = parse_split(word)
    require(split or not word, f"{place}: {word[:40]!r} is not a split. Write train, val or test.")
    return split


def of_files(paths: Sequence[str]) -> list[str | None]:
    """The splits that names such as `captions_val2017.json` or `val/metadata.csv` give, if they differ."""
    by_folder = of_paths([posixpath.dirname(path) for path in paths])
    names = [posixpath.basename(path) for path in paths]
    return _if_different([named_in(n) if _splits_in(n) else f for n, f in zip(names, by_folder, strict=True)])


def of_paths(folders: Sequence[str]) -> list[str | None]:
    """The splits that folders lie in, if they differ.

    A folder is a split only if all of its siblings are, so `bus/ car/ train/` are classes. A folder with no
    sibling is compared with the others at its depth, as in `first/train/` and `second/test/`.
    """
    parts = {folder: tuple(filter(None, folder.split("/"))) for folder in set(folders)}
    children, levels = collections.defaultdict(set), collections.defaultdict(set)
    for names in parts.values():
        for depth, name in enumerate(names):
            children[names[:depth]].add(name)
            levels[depth].add(name)

    @functools.cache
    def splits_under(parent: tuple[str, ...]) -> int:
        """How many splits a folder's children name, or 0 if any names none."""
        siblings = children[parent] if len(children[parent]) > 1 else levels[len(parent)]
        if all(map(_splits_in, siblings)):
            return len({*map(named_in, siblings)})
        if len(exact := sorted(filter(parse_split, siblings))) > 1:
            log.info(
                f"The folders {', '.join(exact)} are not read as splits, since others lie beside them. "
                "If they are splits, give --annotations=train=FOLDER,val=FOLDER,test=FOLDER."
            )
        return 0

    def split_of(names: tuple[str, ...]) -> str | None:
        depths = [depth for depth in range(len(names)) if splits_under(names[:depth])]
        depths.sort(key=lambda depth: splits_under(names[:depth]) > 1)
        return named_in(names[depths[-1]]) if depths else None

    found = {folder: split_of(names) for folder, names in parts.items()}
    return _if_different([found[folder] for folder in folders])


def named_in(name: str) -> str | None:
    """The one split that a file's or a folder's name speaks of."""
    found = _splits_in(name)
    return found.pop() if len(found) == 1 else None


def _splits_in(name: str) -> set[str]:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", re.sub("(?i)trainval", "train val", name))
    return {SPELLINGS[word.lower()] for word in words if word.lower() in SPELLINGS}


def _if_different(named: list[str | None]) -> list[str | None]:
    return named if len(set(named)) > 1 else [None] * len(named)


def from_lists(listing: Listing, folder: str, encoding: str | None) -> Listing:
    """Gives images the splits of lists such as `Flickr_8k.devImages.txt`, if the folder has any."""
    usual, others = {}, collections.defaultdict[str, dict[str, str]](dict)
    for file in files.children(folder):
        if match := _LIST.fullmatch(file):
            usual[file] = SPELLINGS[match[1].lower()]
        elif match := _OTHER_LIST.fullmatch(file):
            others[f"{match[1]} {match[3]}"][file] = SPELLINGS[match[2].lower()]
    if not usual and not others:
        return listing
    matcher = Matcher({image.name: image for image in listing.images}.values())
    chosen, listed = _read_lists(matcher, folder, usual, functools.partial(_lines, encoding))
    if not chosen:
        # `latest.txt` is no list of test images. So such a name counts only beside another split's.
        sets = [
            _read_lists(matcher, folder, lists, functools.partial(_lines_if_a_list, encoding))
            for lists in list(others.values())[:_MAX_SETS]
        ]
        whole = [(used, listed) for used, listed in sets if len(used) > 1]
        if len(whole) != 1:
            unused = [file for used, _ in sets for file in used]
            note = f"Lists of images that are not used as splits: {some(unused)}. To use them, {_RENAME}."
            return dataclasses.replace(listing, notes=[*listing.notes, *[note] * bool(unused)])
        [(chosen, listed)] = whole
    rest = UNLISTED if any("train" in found for found in listed.values()) else "train"
    images = [dataclasses.replace(i, split=s) for i in listing.images for s in listed.get(i.name, [rest])]
    note = f"Splits are from {', '.join(chosen)}."
    return dataclasses.replace(listing, images=images, notes=[*listing.notes, note])


def _read_lists(
    matcher: Matcher[CaptionedImage], folder: str, lists: dict[str, str], read: Callable[[str], list[str]]
) -> tuple[list[str], dict[str, list[str]]]:
    """The lists that name any of the images, and the splits of each image in them."""
    lines = [(file, line) for file in lists for line in read(os.path.join(folder, file))]
    images = matcher.match([line for _, line in lines]).images
    found = dict.fromkeys((file, image.name) for (file, _), image in zip(lines, images, strict=True) if image)
    listed = collections.defaultdict(list)
    for file, name in found:
        listed[name].append(lists[file])
    return list(dict.fromkeys(file for file, _ in found)), listed


def _lines(encoding: str | None, path: str) -> list[str]:
    return [line.strip() for line in files.read_text(path, encoding).splitlines() if line.strip()]


def _lines_if_a_list(encoding: str | None, path: str) -> list[str]:
    """No lines if a file is huge, is not text, or repeats its lines as `labels_train.txt` would."""
    try:
        lines = _lines(encoding, path) if files.size(path) <= _MAX_LIST_BYTES else []
    except (UserError, OSError):
        return []
    return lines if len(set(lines)) > 0.9 * len(lines) else []


def assign_splits(
    images: list[CaptionedImage],
    source: Source,
    rules: DrawRules,
    copies: Callable[[list[CaptionedImage]], list[list[CaptionedImage]]],
) -> list[CaptionedImage]:
    """Puts each image in train, val or test, or in None if it is left out.

    `copies` finds the groups of images that have the same photo. Each group is drawn as one.
    """
    split_of: dict[str, str | None] = {}
    left_out = collections.defaultdict(list)
    for image in images:
        if not image.captions:
            left_out["with no caption"].append(image.name)
        elif re.search("[\ud800-\udfff]", f"{image.name} {image.id}"):
            left_out["whose names are not UTF-8 (rename them)"].append(ascii(image.name))
        elif image.split == UNLISTED:
            left_out["in no split"].append(image.name)
        elif image.split == "restval" and not source.restval:
            left_out["in restval"].append(image.name)
        else:
            split_of[image.name] = "train" if image.split in ("restval", None) else image.split
    for reason, names in left_out.items():
        log.info(f"Images {reason}, left out: {some(names)}.")

    val_fraction = DEFAULT_VAL_FRACTION if source.val_fraction is None else source.val_fraction
    fractions = {} if "val" in split_of.values() else {"val": val_fraction}
    if all(image.split is None for image in images):
        fractions = {"test": source.test_fraction, **fractions}
    pool = [image for image in images if split_of.get(image.name) == "train"]
    groups = {image.name: [image.name] for image in pool}
    for group in copies(pool) if rules.copies_together and any(fractions.values()) else ():
        first, *others = sorted(image.name for image in group)
        groups[first] += [name for other in others for name in groups.pop(other)]
    needed = rules.min_validation_photos / max(1, len(groups))
    if "val" in fractions and source.val_fraction is None and val_fraction < needed <= _MAX_VAL_FRACTION:
        fractions["val"] = needed
    for split, firsts in _draw([*groups], fractions, source.split_seed).items():
        names = [name for first in firsts for name in groups[first]]
        split_of |= dict.fromkeys(names, split)
        log.info(f"The data names no {split} split, so --{split}_fraction drew {len(names):,} of its images.")
    return [CaptionedImage(i.name, i.id, split_of.get(i.name), i.captions) for i in images]


def validation_warning(images: Sequence[CaptionedImage]) -> str | None:
    """What to tell the user if training would be validated on too few photos."""
    counts = collections.Counter(image.split for image in images)
    if not counts["train"] or not 0 < counts["val"] < MIN_VALIDATION_PHOTOS:
        return None
    return (
        f"With {quantity(counts['val'], 'validation photo')}, training chooses its best weights partly by "
        f"chance. It needs {MIN_VALIDATION_PHOTOS} or more: caption more photos, or hold out more of them."
    )


def _draw(names: list[str], fractions: dict[str, float], seed: int) -> dict[str, list[str]]:
    """Held-out names, whatever order they come in. A split gets one at least, if there are three to share."""
    rest = sorted(names, key=lambda name: hashlib.sha256(f"{seed} {name}".encode()).digest())
    drawn = {}
    for split, fraction in fractions.items():
        count = max(round(fraction * len(names)), fraction > 0 and len(names) > len(fractions))
        drawn[split], rest = rest[:count], rest[count:]
    return {split: names for split, names in drawn.items() if names}
