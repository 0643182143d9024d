"""Records such as JSON's and Parquet's as a table. A nested value becomes a column by a JMESPath expression.

The expressions come from --image_column and --caption_columns, or are found here: the paths that lead to
sentences or to photos' names. In a conversation, only the assistant's turns can be captions.
"""

import collections
import dataclasses
import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any

import jmespath

from tfrecords_tools.annotations import columns, embedded
from tfrecords_tools.annotations.listing import Listing, skipped, texts
from tfrecords_tools.annotations.source import Source
from tfrecords_tools.io.errors import UserError, require

_SAMPLE = 200  # Records in which paths are looked for.
_MAX_DEPTH, _MAX_PATHS = 8, 12
_SPEAKER_KEYS = ("role", "from", "speaker")
_ASSISTANTS = ("assistant", "gpt", "model", "bot")
_OTHER_SPEAKERS = ("user", "human", "system")


def read(
    format: str,
    path: str,
    records: Sequence[tuple[str, Any]],
    source: Source,
    photos: Sequence[embedded.Photo] = (),
) -> Listing:
    """Reads records as rows.

    Args:
        format: The format's name.
        path: The file, for messages.
        records: Dictionaries, each after its place, such as "line 3".
        source: The settings that name the columns.
        photos: Each record's photo, if the file holds them.
    """
    example = '{"image": "a.jpg", "caption": "A dog."}'
    bad_rows = [
        f"{path}, {place} is not like {example}." for place, held in records if not isinstance(held, dict)
    ]
    records = [(place, record) for place, record in records if isinstance(record, dict)]
    notes = skipped(bad_rows, len(records))
    keys = list(dict.fromkeys(key for _, record in records for key in record))
    require(
        len(keys) <= columns.MAX_COLUMNS, f"{path} has over 1,000 keys, the limit. Write a record an image."
    )

    source = dataclasses.replace(source, caption_columns=_rejoined(source.caption_columns))
    header = _with_nested(keys, [record for _, record in records[:_SAMPLE]], source)
    for name in (source.image_column, *source.caption_columns):
        if name and name not in header and re.search(r"[.\[(]", name) and not _is_key(name, keys):
            header.append(name)
    try:
        paths = {name: jmespath.compile(name) for name in header if name not in keys}
        rows = [
            (place, [paths[name].search(record) if name in paths else record.get(name) for name in header])
            for place, record in records
        ]
    except (jmespath.exceptions.JMESPathError, TypeError) as error:
        reason = " ".join(str(error).split())[:200].rstrip(" ^")
        raise UserError(
            f"{path}: a column is neither a key nor a JMESPath expression that fits: {reason}"
        ) from None
    listing = columns.read(columns.Table(format, path, header, rows, photos, nested=bool(paths)), source)
    return dataclasses.replace(listing, notes=[*notes, *listing.notes])


def photo_names(record: Any) -> set[str]:
    """The file names of the photos that a record mentions, at any depth."""
    found = (text for _, text, _ in _leaves(record, "", True, _MAX_DEPTH) if columns.names_photo(text))
    return set(map(posixpath.basename, found))


def _rejoined(names: Sequence[str]) -> tuple[str, ...]:
    """Undoes a flag's split at the commas inside an expression, as in `data.[short, long]`."""
    joined: list[str] = []
    for name in names:
        if joined and sum(map(joined[-1].count, "([{")) > sum(map(joined[-1].count, ")]}")):
            joined[-1] += f",{name}"
        else:
            joined.append(name)
    return tuple(joined)


def _is_key(name: str, keys: Sequence[str]) -> bool:
    return name.strip().casefold() in (key.strip().casefold() for key in keys)


def _with_nested(keys: list[str], sample: list[dict[str, Any]], source: Source) -> list[str]:
    """The keys, with each that hides sentences or photos' names replaced by the paths to them."""
    values = {key: [record.get(key) for record in sample] for key in keys}
    flat = {key: [text for text in texts(held) if text.strip()] for key, held in values.items()}
    flat = {key: held for key, held in flat.items() if held and not any(map(_is_conversation, values[key]))}
    has_captions = any(columns.is_named(key, columns.CAPTION_NAMES) for key in flat)
    has_names = any(
        columns.is_named(key, columns.IMAGE_NAMES + columns.ID_NAMES)
        or columns.mostly(columns.names_photo, held)
        for key, held in flat.items()
    )
    header, more = [], []
    for key in keys:
        found = collections.defaultdict(list)
        for value in values[key] if key not in flat else ():
            for path, text, may_be_caption in _leaves(value, _quoted(key), True, _MAX_DEPTH):
                found[path, may_be_caption].append(text)
        wants_captions = not has_captions or _is_key(key, source.caption_columns)
        paths = [
            path
            for (path, may_be_caption), held in found.items()
            if (not has_names and columns.mostly(columns.names_photo, held))
            or (wants_captions and may_be_caption and columns.mostly(columns.is_prose, held))
        ]
        first, *rest = paths[:_MAX_PATHS] or [key]
        header.append(first)  # In the key's own place, so that the other columns keep their numbers.
        more += rest
    return header + more


def _leaves(value: Any, path: str, may_be_caption: bool, depth: int) -> Iterator[tuple[str, str, bool]]:
    """Each text in a value, with the path that selects it and whether it may be a caption."""
    if isinstance(value, str) and value.strip():
        yield path, value, may_be_caption
    elif isinstance(value, dict) and depth:
        for key, below in value.items():
            yield from _leaves(below, f"{path}.{_quoted(key)}", may_be_caption, depth - 1)
    elif isinstance(value, list) and depth:
        for item in value:
            if speaker := _speaker(item):
                key, name = speaker
                yield from _leaves(item, f"{path}[?{key}=='{name}']", name.lower() in _ASSISTANTS, depth - 1)
            else:
                below = path if isinstance(item, str) else f"{path}[]"
                yield from _leaves(item, below, may_be_caption, depth - 1)


def _speaker(turn: Any) -> tuple[str, str] | None:
    """The key and the value that say who speaks, if this is a turn of a conversation."""
    pairs = ((key, turn.get(key)) for key in _SPEAKER_KEYS) if isinstance(turn, dict) else ()
    known = (*_ASSISTANTS, *_OTHER_SPEAKERS)
    return next(((key, name) for key, name in pairs if isinstance(name, str) and name.lower() in known), None)


def _is_conversation(value: Any) -> bool:
    """Whether a list has turns of an assistant and of another. Captions may be marked as all a human's."""
    speakers = [_speaker(turn) for turn in value] if isinstance(value, list) else []
    return len({speaker[1].lower() in _ASSISTANTS for speaker in speakers if speaker}) == 2


def _quoted(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", key) else json.dumps(key, ensure_ascii=False)
