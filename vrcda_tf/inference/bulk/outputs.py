"""Writes captions as CSV, JSON lines or a COCO results file, by the file's extension."""

import csv
import io
import json
import os
from collections.abc import Callable, Mapping
from typing import Any

from tfrecords_tools.io import files, storage
from tfrecords_tools.io.errors import require
from vrcda_tf.inference.bulk.sources import Image, Ranked

Captions = Mapping[Image, Ranked]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def require_usable(path: str) -> None:
    """Refuses an unknown extension, and a file that holds anything but an earlier job's captions."""
    require(
        _extension(path) in _FORMATS, f"Give --out a name that ends in {', '.join(_FORMATS)}, not {path!r}."
    )
    require(not files.is_folder(path), f"{path} is a folder. Give --out a file.")
    if files.exists(path):
        with files.open_bytes(path) as file:
            start = file.read(2**16)
        require(
            b"log_prob" in start or not start,
            f"{path} exists, and `vrcda caption` did not write it. Give --out another name, or remove it.",
        )
    if not files.is_remote(path):
        files.make_folder(folder := os.path.dirname(path) or ".")
        require(os.access(folder, os.W_OK), f"{folder} cannot be written to. Give --out another folder.")


def write(path: str, captions: Captions) -> None:
    """Writes a UTF-8 file that appears whole or not at all."""
    text = _FORMATS[_extension(path)](captions)
    storage.write_bytes(path, text.encode(errors="backslashreplace"))  # A file's name may not be UTF-8.


def identity(image: Image) -> dict[str, Any]:
    """The fields that say which image a row is of."""
    return {"image": image.name} | ({} if image.id is None else {"image_id": image.id})


def alternatives(ranked: Ranked) -> dict[str, Any]:
    """The fields that hold the n best captions, if there are several."""
    captions, log_probs = zip(*ranked, strict=True)
    return {"captions": captions, "log_probs": log_probs} if len(ranked) > 1 else {}


def _fields(ranked: Ranked) -> dict[str, Any]:
    ranked = [(caption, round(log_prob, 4)) for caption, log_prob in ranked]
    return {"caption": ranked[0][0], "log_prob": ranked[0][1], **alternatives(ranked)}


def _json_lines(captions: Captions) -> str:
    rows = (identity(image) | _fields(ranked) for image, ranked in captions.items())
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def _coco(captions: Captions) -> str:
    """In ASCII, since COCO's tools open a file in the machine's own encoding."""
    rows = (
        {"image_id": image.name if image.id is None else image.id, **_fields(ranked)}
        for image, ranked in captions.items()
    )
    return "[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n"


def _csv(captions: Captions) -> str:
    """A row for each of the n best captions. A path that starts like a formula gets `./` before it."""
    rows = [
        identity(image) | {"image": _as_text(image.name, "./")} | _fields([caption])
        for image, ranked in captions.items()
        for caption in ranked
    ]
    writer = csv.writer(text := io.StringIO())
    writer.writerow(rows[0])
    writer.writerows([_as_text(cell) for cell in row.values()] for row in rows)
    return text.getvalue()


def _as_text(cell: Any, prefix: str = "'") -> Any:
    """A cell that a spreadsheet will not take for a formula."""
    return prefix + cell if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell


def _extension(path: str) -> str:
    return os.path.splitext(path)[1].lower()


_FORMATS: dict[str, Callable[[Captions], str]] = {".csv": _csv, ".jsonl": _json_lines, ".json": _coco}
