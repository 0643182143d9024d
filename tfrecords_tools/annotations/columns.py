"""Finds the image, caption and split columns of a table, by their names or else by what they hold."""

import dataclasses
import itertools
import posixpath
import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from tfrecords_tools.annotations import embedded, listing, splits
from tfrecords_tools.annotations.listing import CaptionedImage, Listing, identifier, texts
from tfrecords_tools.annotations.source import Source
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.names import is_photo, normalized, some, without_query
from tfrecords_tools.text import languages

MAX_COLUMNS = 1000
PASTE = "If names and captions are in two files, join them: paste names.txt captions.txt > all.tsv"

_SEVERAL = "Several take commas between them."
Value = TypeVar("Value")

# Patterns for a column's name, in lower case and without punctuation. The earlier ones win.
_PHOTO = "(image|img|photo|picture|pic)"
IMAGE_NAMES = [f"{_PHOTO}?file(name|path)?", f"{_PHOTO}(s|name|path)?|图片|文件名", "path"]
ID_NAMES = ["cocoid", f"{_PHOTO}id"]
_NAMES_FOR_IMAGES = [*IMAGE_NAMES, *ID_NAMES, "id|key", "name", f"{_PHOTO}?url"]
CAPTION_NAMES = [
    rf"{_PHOTO}?captions?(text|raw|str)?\d*",
    r"(cap|text|sentences?|descriptions?|raw|references?|prompt|alt(text)?|描述)\d*",
    r"comments?\d*",
]
_USUAL_NAMES = [*_NAMES_FOR_IMAGES, *CAPTION_NAMES]
_FOLDER_NAMES = ["dir(ectory)?|folder|(file)?path"]
_BETWEEN_ADDRESSES = re.compile(r"(?<![\s,;|])[\s,;|]++(?=https?://)")
_NUMBERING = re.compile(r"(#[a-z]{1,9})?#\d+$")  # As in Flickr's `name.jpg#0`.


@dataclasses.dataclass(frozen=True)
class Table:
    format: str
    path: str
    header: list[str]  # "" where a column has no name.
    rows: list[tuple[str, list[Any]]]  # A place such as "line 3", and a value for each column.
    photos: Sequence[embedded.Photo] = ()  # One for each row, if the file holds the photos.
    nested: bool = False  # Whether some columns are JMESPath expressions.


@dataclasses.dataclass(frozen=True)
class _Column:
    index: int
    name: str
    sample: list[str]  # The first values that are not empty.

    def __str__(self) -> str:
        return self.name or f"column {self.index + 1}"

    def mostly(self, test: Callable[[str], object]) -> bool:
        return mostly(test, self.sample)


@dataclasses.dataclass(frozen=True)
class Layout:
    """The index of the column in each role."""

    image: int
    folder: int | None
    captions: list[int]
    id: int | None
    split: int | None
    description: str
    unused: list[str]  # Columns of sentences that are not read.


def mostly(test: Callable[[Value], object], values: Sequence[Value]) -> bool:
    return 2 * sum(bool(test(value)) for value in values) > len(values)


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def is_named(name: str, patterns: Sequence[str] = _USUAL_NAMES) -> bool:
    return any(re.fullmatch(pattern, plain(name)) for pattern in patterns)


def names_columns(names: Sequence[str]) -> bool:
    """Whether these names include one for the image and one for captions."""
    kinds = (CAPTION_NAMES, _NAMES_FOR_IMAGES)
    return all(any(is_named(name, patterns) for name in names[:MAX_COLUMNS]) for patterns in kinds)


def names_photo(value: str) -> bool:
    return is_photo(without_query(_NUMBERING.sub("", value.strip())))


def read(table: Table, source: Source, layout: Layout | None = None) -> Listing:
    """One entry for each row that names an image."""
    if not table.rows:
        return Listing(table.format, [])
    layout = layout or find(table, source)
    flags = [index for index, name in enumerate(table.header) if name in listing.FLAGS]
    images, bad_rows, several, flagged = [], [], [], 0
    photos: list[embedded.Photo] = []
    for number, (place, row) in enumerate(table.rows):
        try:
            image = _image(row, layout, f"{table.path}, {place}")
        except UserError as error:
            bad_rows.append(str(error))
            continue
        if image is None:
            continue
        if any(str(row[index]).lower() in ("true", "1") for index in flags):
            flagged += len(image.captions)
            image = dataclasses.replace(image, captions=())
        if len(_names(row[layout.image])) > 1:
            several.append(image.name)
        images.append(image)
        photos += table.photos[number : number + 1]
    notes = listing.skipped(bad_rows, len(images)) + listing.flagged_note(flagged)
    if several:
        notes.append(f"Records with several photos, of which only the first is used: {some(several)}.")
    if layout.unused:
        notes.append(f"Text that is not read, unless --caption_columns names it: {', '.join(layout.unused)}.")
    return Listing(f"{table.format} ({layout.description})", images, notes, photos)


def _names(cell: Any) -> list[str]:
    """The photos in a cell. Shops' exports list several addresses in one."""
    return [name for text in texts(cell) for name in _BETWEEN_ADDRESSES.split(text.strip())]


def _image(row: list[Any], layout: Layout, place: str) -> CaptionedImage | None:
    captions = tuple(text for index in layout.captions for text in texts(row[index]))
    if not (name := _NUMBERING.sub("", "".join(_names(row[layout.image])[:1]).strip())):
        require(
            not any(map(str.strip, captions)),
            f"{place} has a caption but no image. Name the image on every row, "
            "or pick another column with --image_column.",
        )
        return None
    if layout.folder is not None:
        name = posixpath.join(*texts(row[layout.folder])[:1], name)
    given = None if layout.id is None else row[layout.id]
    split = None if layout.split is None else splits.parse_field(row[layout.split], place)
    image_id = identifier(name if given in (None, "") else given)
    return CaptionedImage(str(identifier(name)), image_id, split, captions)


def find(table: Table, source: Source) -> Layout:
    """The columns' roles. Where two readings are likely, it asks for a flag."""

    def ask(problem: str, flag: str, among: Sequence[_Column], advice: str = "") -> NoReturn:
        if len(among) > 12:
            among = sorted(among, key=lambda c: not (c.mostly(is_prose) or c.mostly(names_photo)))[:12]
        shown = "; ".join(
            f"{c.index + 1}. {c.name or '(no name)'} {''.join(c.sample[:1])[:40]!r}" for c in among
        )
        if table.nested or any(isinstance(value, dict | list) for value in table.rows[0][1]):
            example = next((c.name for c in among if c.sample and re.search(r"[.\[]", c.name)), "data.text")
            advice = f'It may be a JMESPath expression, as in --{flag}="{example}".'
        remedy = f"Give --{flag} a name or number: {shown}. {advice}".strip()
        raise UserError(f"{table.path}, {table.rows[0][0]}: {problem}. {remedy}")

    def flagged(name: str, flag: str) -> list[_Column]:
        found = [c for c in columns if c.name.casefold() == name.strip().casefold()]
        found = found or [c for c in columns if str(c.index + 1) == name.strip()]
        below = [c for c in columns if table.nested and c.name.startswith((f"{name}.", f"{name}["))]
        if not found and len(below) > 1:
            ask(f"{name!r} holds several kinds of text", flag, below)
        if table.nested and found and not any(any(texts(row[found[0].index])) for _, row in table.rows):
            ask(f"{name!r} selects no text", flag, columns)
        return found or below or ask(f"there is no column {name!r}", flag, columns)

    columns = [_Column(index, name.strip(), _sample(table, index)) for index, name in enumerate(table.header)]
    captions = [column for name in source.caption_columns for column in flagged(name, "caption_columns")]
    free = [column for column in columns if column not in captions]
    images = flagged(source.image_column, "image_column")[:1] if source.image_column else _images(free)
    if len(images) != 1:
        advice = "" if images else PASTE
        ask("it is not clear which column names the images", "image_column", images or columns, advice)
    free = [column for column in free if column not in images]
    folders = []
    if not source.image_column:  # Photos in different folders may share a file name.
        paths = [c for c in free if c.mostly(names_photo) and _tells_apart(table, c, images[0], as_path=True)]
        images = paths[:1] or images
        folders = [c for c in _named(free, _FOLDER_NAMES) if not paths and _tells_apart(table, c, images[0])]
    ids, split = _named(free, ID_NAMES), _splits(free) if source.has_splits else []
    free = [column for column in free if column not in ids + split]
    if not captions and source.needs_captions:
        captions = _captions(free, source.caption_patterns)
        captions.sort(key=lambda c: re.sub(r"\D", "", c.name).zfill(9))
        if not _is_series(captions):
            among = captions or columns
            if any(column.mostly(is_prose) for column in free):
                ask("it is not clear which columns hold captions", "caption_columns", among, _SEVERAL)
            ask("it lists photos but has no captions, or only single words", "caption_columns", among)
    unused = [c for c in free if c not in captions and c.mostly(is_prose) and not source.caption_columns]
    roles = {"images": images, "captions": captions, "ids": ids[:1], "splits": split[:1]}
    return Layout(
        image=images[0].index,
        folder=folders[0].index if folders else None,
        captions=list(dict.fromkeys(column.index for column in captions)),
        id=ids[0].index if ids else None,
        split=split[0].index if split else None,
        description="; ".join(f"{role}: {', '.join(map(str, held))}" for role, held in roles.items() if held),
        unused=[str(column) for column in unused],
    )


def _tells_apart(table: Table, column: _Column, names: _Column, as_path: bool = False) -> bool:
    """Whether a column differs between rows of one file name. With `as_path`, it must end in that name."""
    pairs = {tuple("".join(texts(row[c.index])[:1]) for c in (names, column)) for _, row in table.rows}
    pairs = {(name, other) for name, other in pairs if name and other and "://" not in other}
    are_paths = all(f"/{normalized(other)}".endswith(f"/{normalized(name)}") for name, other in pairs)
    return len(pairs) > len({name for name, _ in pairs}) and are_paths == as_path


def _sample(table: Table, index: int) -> list[str]:
    return [text.strip() for _, row in table.rows[:1000] for text in texts(row[index]) if text.strip()]


def _named(columns: Sequence[_Column], patterns: Sequence[str]) -> list[_Column]:
    """The columns that fit the first pattern that any fits."""
    fits = ([column for column in columns if is_named(column.name, [pattern])] for pattern in patterns)
    return next(filter(None, fits), [])


def _images(columns: list[_Column]) -> list[_Column]:
    photos = [column for column in columns if column.mostly(names_photo)]
    photos = [column for column in photos if not column.mostly(lambda value: "://" in value)] or photos
    filled = [column for column in columns if column.sample]
    if named := _named(photos or filled or columns, _NAMES_FOR_IMAGES):
        return named
    before_captions = itertools.takewhile(lambda column: not column.mostly(is_prose), columns)
    taken = _splits(columns) + _named(columns, CAPTION_NAMES)
    return photos or [column for column in before_captions if column.sample and column not in taken]


def _splits(columns: list[_Column]) -> list[_Column]:
    spelled = [c for c in columns if c.mostly(splits.parse_split) and not is_named(c.name, CAPTION_NAMES)]
    return _named(columns, ["split"]) or spelled


def _captions(columns: list[_Column], preferred: Sequence[str]) -> list[_Column]:
    """The columns with a known name, or else those that hold text."""
    worded = [c for c in columns if c.mostly(_has_letters) and not c.mostly(names_photo)]
    worded = [column for column in worded if column.name != "error"]
    prose = [column for column in worded if column.mostly(is_prose)]
    named = _named(columns, [*preferred, *CAPTION_NAMES])
    if named and not any(column in prose for column in named):  # `pred` may hold a class, beside `caption`.
        return named + _named(prose, preferred)
    return named or prose or worded


def _is_series(columns: list[_Column]) -> bool:
    """Whether columns are in one script, and their names differ only by a number."""
    names = {re.sub(r"\d+", "", plain(column.name)) if column.name else column.index for column in columns}
    return len(names) == 1 and len({languages.script(column.sample) for column in columns} - {None}) <= 1


def _has_letters(value: str) -> bool:
    return any(map(str.isalpha, value))


def is_prose(value: str) -> bool:
    """Whether a value has several words, or is in an unspaced script."""
    several = " " in value and len(re.findall(r"[^\W\d_]+", value)) > 1
    return several or bool(re.search(r"[\u0e00-\u0eff\u3040-\u9fff]{3}", value))
