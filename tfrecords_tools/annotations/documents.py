"""JSON and JSON lines: tells COCO's and Karpathy's from plain records, which are read as a table."""

import json
import re
from collections.abc import Iterator
from typing import Any

from tfrecords_tools.annotations import coco, columns, karpathy, splits
from tfrecords_tools.annotations.listing import Listing
from tfrecords_tools.annotations.source import Source
from tfrecords_tools.io.errors import UserError

_SPACE = re.compile(r"\s*")


def recognises(path: str, text: str) -> bool:
    starts_so = re.match(r"\s*(\{\s*[\"'}]|\[\s*[{\]])", text)
    return bool(starts_so) or (path.lower().endswith((".json", ".jsonl")) and "{" in text[:1000])


def read(path: str, text: str, source: Source) -> Listing:
    values = list(_values(path, text))
    if len(values) > 1:
        return columns.read(columns.Table.of("JSON lines", path, values), source)
    document = values[0][1]
    if _holds(document, "annotations", "image_id") or (
        _holds(document, "images", "id") and isinstance(document.get("annotations"), list)
    ):
        return coco.read(path, document)
    if _holds(document, "images", "sentences") and _holds(document, "images", "filename"):
        return karpathy.read(path, document)
    records = [(f"record {number}", record) for number, record in enumerate(_records(document), start=1)]
    return columns.read(columns.Table.of("JSON", path, records), source)


def _values(path: str, text: str) -> Iterator[tuple[str, Any]]:
    """The one value of a JSON file, or the many of JSON lines, each with its place."""
    decoder = json.JSONDecoder(
        object_hook=_lighten, parse_float=str, parse_constant=lambda _: None, strict=False
    )
    line, start, end = 1, 0, 0
    while (following := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, start = line + text.count("\n", start, following), following
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise UserError(
                f"{path}, line {error.lineno}, column {error.colno} is not valid JSON ({error.msg}). "
                "Mend it there, or copy the file again if it is cut off."
            ) from None
        except (RecursionError, ValueError):
            raise UserError(
                f"{path}, line {line} is nested too deeply, or holds too long a number."
            ) from None
        yield f"line {line}", value


def _lighten(record: dict[str, Any]) -> dict[str, Any]:
    """Drops Karpathy's own tokens as they are parsed, since they would take most of the memory."""
    if "raw" in record:
        record.pop("tokens", None)
    return record


def _holds(document: Any, key: str, field: str) -> bool:
    entries = document.get(key) if isinstance(document, dict) else None
    return isinstance(entries, list) and any(isinstance(entry, dict) and field in entry for entry in entries)


def _records(document: Any) -> list[Any]:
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
    if document and all(splits.spelled(key) for key in document):
        parts = {split: _records(part) for split, part in document.items()}
        return [r | {"split": split} if isinstance(r, dict) else r for split in parts for r in parts[split]]
    for key in ("data", "images", "annotations", "captions"):
        if isinstance(document.get(key), list | dict):
            return _records(document[key])
    return [
        {"image": name, **(held if isinstance(held, dict) else {"caption": held})}
        for name, held in document.items()
    ]
