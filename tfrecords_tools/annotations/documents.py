"""JSON and JSON lines: tells COCO's and Karpathy's from plain records, which are read as a table."""

import collections
import dataclasses
import io
import json
import re
from collections.abc import Iterator
from typing import Any

from tfrecords_tools.annotations import benchmarks, columns, records, splits
from tfrecords_tools.annotations.listing import Listing, skipped
from tfrecords_tools.annotations.source import Source
from tfrecords_tools.io.errors import UserError, require

_SPACE = re.compile(r"\s*")
_LINES_FILE = re.compile(r"\.(jsonl|ndjson)(\.gz)?$", re.IGNORECASE)
_COCO_IMAGE = {"id", "file_name", "width", "height", "license", "date_captured", "coco_url", "flickr_url"}


def recognises(path: str, text: str) -> bool:
    starts_so = re.match(r"\s*(\{\s*[\"'}]|\[\s*[{\]])", text)
    return bool(starts_so) or (
        path.lower().endswith((".json", ".jsonl", ".json.gz", ".jsonl.gz")) and "{" in text[:1000]
    )


def read(path: str, text: str, source: Source) -> Listing:
    try:
        values = list(_values(path, text))
    except UserError:
        first = [line.strip() for line in text[:200_000].splitlines()[:200] if line.strip()]
        if len(first) < 2 or not columns.mostly(lambda line: line[0] + line[-1] == "{}", first):
            raise
        return _read_by_line(path, text, source)
    if len(values) > 1:
        rows = [(place, row) for place, held in values for row in (held if _is_table(held) else [held])]
        return records.read("JSON lines", path, rows, source)
    document = values[0][1]
    if _is_coco(document):
        return benchmarks.read_coco(path, document, source.needs_captions)
    if _holds(document, "images", "sentences") and _holds(document, "images", "filename"):
        return benchmarks.read_karpathy(path, document)
    if _LINES_FILE.search(path) and _is_record(document):
        return records.read("JSON lines", path, values, source)
    rows = [(f"record {number}", record) for number, record in enumerate(_records(path, document), start=1)]
    return records.read("JSON", path, rows, source)


def _read_by_line(path: str, text: str, source: Source) -> Listing:
    """JSON lines of which some are not JSON."""
    values, bad_rows = [], []
    for number, line in enumerate(io.StringIO(text, newline=None), start=1):
        try:
            values += list(_values(path, line.rstrip().removesuffix(","), number))
        except UserError as error:
            bad_rows.append(str(error))
    notes = skipped(bad_rows, len(values))
    listing = records.read("JSON lines", path, values, source)
    return dataclasses.replace(listing, notes=[*notes, *listing.notes])


def _values(path: str, text: str, first_line: int = 1) -> Iterator[tuple[str, Any]]:
    """The one value of a JSON file, or the many of JSON lines, each with its place."""
    decoder = json.JSONDecoder(object_pairs_hook=_object, parse_constant=lambda _: None, strict=False)
    line, start, end = first_line, 0, 0
    while (following := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, start = line + text.count("\n", start, following), following
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise UserError(
                f"{path}, line {first_line + error.lineno - 1}, column {error.colno} is not valid JSON "
                f"({error.msg}). Fix it there, or copy the file again if it is cut off."
            ) from None
        except (RecursionError, ValueError):
            raise UserError(
                f"{path}, line {line} is nested too deeply, or holds too long a number."
            ) from None
        yield f"line {line}", value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A JSON object, in which a key that comes with several values keeps them all, as a list."""
    record = dict(pairs)
    if len(record) < len(pairs):
        grouped = collections.defaultdict(list)
        for key, value in pairs:
            grouped[key].append(value)
        for key, values in grouped.items():
            if any(value != values[0] for value in values):
                record[key] = [
                    item for value in values for item in (value if isinstance(value, list) else [value])
                ]
    if "raw" in record:
        record.pop("tokens", None)  # Karpathy's own tokens would take most of the memory.
    return record


def _is_coco(document: Any) -> bool:
    if _holds(document, "annotations", "image_id"):
        return True
    if not _holds(document, "images", "id"):
        return False
    if "annotations" in document:
        return isinstance(document["annotations"], list)
    return all(isinstance(image, dict) and image.keys() <= _COCO_IMAGE for image in document["images"])


def _holds(document: Any, key: str, field: str) -> bool:
    entries = document.get(key) if isinstance(document, dict) else None
    return isinstance(entries, list) and any(isinstance(entry, dict) and field in entry for entry in entries)


def _is_record(document: Any) -> bool:
    """Whether an object describes one image, and is no collection: it has an id, or names a single photo."""
    if not isinstance(document, dict) or any(map(splits.parse_split, document)):
        return False
    plain_keys = [key for key, value in document.items() if isinstance(value, str | int)]
    has_id = any(
        columns.is_named(key, [*columns.IMAGE_NAMES, *columns.ID_NAMES, "id|key"]) for key in plain_keys
    )
    return has_id or (len(records.photo_names(document)) == 1 and not any(map(columns.names_photo, document)))


def _records(path: str, document: Any) -> list[Any]:
    """A document's rows, in the layouts that pandas and people's own scripts write."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if columns.names_columns(list(document)):
        if all(isinstance(column, list) for column in document.values()):
            document = {key: dict(enumerate(column)) for key, column in document.items()}
        if not all(isinstance(column, dict) for column in document.values()):
            return [document]
        rows = dict.fromkeys(row for column in document.values() for row in column)
        return [{key: column.get(row) for key, column in document.items()} for row in rows]
    tables = {key: part for key, part in document.items() if _is_table(part)}
    if document and all(map(splits.parse_split, document)):
        return _of_splits(path, document)
    for key in ("data", "images", "annotations", "captions", "results", "predictions"):
        if isinstance(document.get(key), list | dict):
            return _records(path, document[key])
    if any(map(splits.parse_split, tables)) and len(tables) <= len(splits.SPELLINGS):
        return _of_splits(path, tables)
    are_numbers = columns.mostly(lambda value: isinstance(value, int | float), list(document.values()))
    require(not are_numbers, f"{path} holds numbers, and no captions.")
    require(
        not any(columns.is_named(key, columns.CAPTION_NAMES) for key in document),
        f"{path} has a caption but names no image. If each photo has such a file, give their folder.",
    )
    return [
        {"image": name, **(held if isinstance(held, dict) else {"caption": held})}
        for name, held in document.items()
    ]


def _of_splits(path: str, parts: dict[str, Any]) -> list[Any]:
    """The records of `{"train": [...], "val": [...]}`."""
    rows = []
    for key, part in parts.items():
        require(
            splits.parse_split(key), f"{path}: the key {key[:40]!r} is not a split. Write train, val or test."
        )
        rows += [row | {"split": key} if isinstance(row, dict) else row for row in _records(path, part)]
    return rows


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)
