"""Results files, which give one caption for each image.

COCO's form, `[{"image_id": 42, "caption": "a dog"}, ...]`, is read here. Any other is read as captions are.
"""

import collections
import dataclasses
import json
import numbers
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from tfrecords_tools import annotations
from tfrecords_tools.io import files, paths, storage
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.names import some
from tfrecords_tools.io.settings import check_types
from tfrecords_tools.records import data_folder

Id = int | str

MAX_CAPTION = 5000  # Characters. ROUGE-L and METEOR take time that grows with the square of the length.
_FILE_KEYS = ("image", "file_name", "filename", "image_path", "file_path", "image_name")
_ID_KEYS = ("image_id", *_FILE_KEYS, "id")
# A column named so holds the system's output. Beside it, one named `caption` holds the reference.
_PREDICTION = (
    r"(pred(ict(ed|ion))?|gen(erat(ed|ion))?|hyp(othesis)?|candidate|output)s?(caption|text)?s?"
    r"|model(caption|output)"
)
# Such as `blip_caption`. Beside `caption`, either may be the system's.
_OTHER_CAPTION = r"(?!gt|ref|true|ground|gold|human|orig|target).+caption"
_FLAGS = {
    "--image_column": "--results_image_column",
    "--caption_columns": "--results_caption_column",
    "--encoding": "--results_encoding",
}
_SHAPE = 'A results file looks like [{"image_id": 42, "caption": "a dog"}, ...].'
_SPACE = re.compile(r"[\s\ufeff]*")


@dataclasses.dataclass(frozen=True)
class ResultsFormat:
    """How to read a results file whose layout is not recognised."""

    results_image_column: Annotated[str | None, "The results' column or key that names the images."] = None
    results_caption_column: Annotated[str | None, "The results' column or key of captions."] = None
    results_encoding: Annotated[str | None, "The results' text encoding, such as gbk or cp1250."] = None

    def __post_init__(self) -> None:
        check_types(self)


class _Source(annotations.Source):
    caption_patterns = (
        _PREDICTION,
        f"caption|text|{_OTHER_CAPTION}",
        "answer|response",
    )  # Any of these before `prompt`.


class Entry(NamedTuple):
    key: Id  # An id or a file name.
    caption: str
    file: str | None = None  # A file name that is given beside an id.


def encode(captions: Mapping[Id, str], n_best: Mapping[Id, list[str]] | None = None) -> bytes:
    """A COCO results file. With `n_best`, each entry also lists all of its image's captions."""
    entries = [
        {"image_id": image, "caption": text} | ({"captions": n_best[image]} if n_best else {})
        for image, text in captions.items()
    ]
    return json.dumps(entries, ensure_ascii=False, indent=1).encode() + b"\n"


def write(path: paths.Path, captions: Mapping[Id, str], n_best: Mapping[Id, list[str]] | None = None) -> None:
    storage.write_bytes(paths.expand(path), encode(captions, n_best))


def read(path: paths.Path, notes: list[str] | None = None) -> dict[Id, str]:
    """Each id's caption in a results file. `read_entries` has the details."""
    return {entry.key: entry.caption for entry in read_entries(path, notes=notes)}


def read_entries(
    path: paths.Path, form: ResultsFormat = ResultsFormat(), notes: list[str] | None = None
) -> list[Entry]:
    """Reads a results file.

    Args:
        path: A COCO results file, the output of `vrcda caption`, or captions in any other format.
        form: The file's columns and encoding, where they cannot be told.
        notes: A list to which is added what the user should know, such as a line that is skipped.

    Returns:
        The entries, with distinct keys. One whose caption is null, or that has an `error`, is left out.
    """
    path, notes = paths.expand(path), [] if notes is None else notes
    require(path, "Give --results a results file.")
    require(files.exists(path), f"{path} does not exist.")
    require(
        not files.is_file(os.path.join(path, data_folder.PLAN)),
        f"{path} is a folder of prepared data, which holds references. {_SHAPE}",
    )
    try:
        entries = _read_coco(path, form)
        entries = _read_other(path, form, notes) if entries is None else entries
    except UserError as error:
        raise UserError(_with_results_flags(str(error))) from None
    require(entries, f"{path} holds no captions. {_SHAPE}")
    longest = max(entries, key=lambda entry: len(entry.caption))
    require(
        len(longest.caption) <= MAX_CAPTION,
        f"{path}: the caption of {longest.key} passes the limit of {MAX_CAPTION:,} characters. Shorten it.",
    )
    doubled = _doubled([entry.key for entry in entries])
    if doubled and not _doubled([entry.file for entry in entries]):  # A counter that started again.
        return [Entry(entry.file or entry.key, entry.caption) for entry in entries]
    require(
        not doubled,
        f"{path} has duplicate ids: {some(doubled)}. Keep one caption for each image. "
        "If it holds references, give it to --references.",
    )
    return entries


def from_mapping(captions: Mapping[Any, Any]) -> list[Entry]:
    """The entries of a Python program's `{id or photo: caption}`."""
    records = [{"image_id": as_id(key), "caption": caption} for key, caption in captions.items()]
    entries = _coco_entries(records, "The results")
    require(entries, "The results hold no captions.")
    return entries


def as_id(key: Any) -> Id:
    """A Python program's key of an image, which may be a `Path` or one of NumPy's integers."""
    return int(key) if isinstance(key, numbers.Integral) else str(key)


def _read_coco(path: str, form: ResultsFormat) -> list[Entry] | None:
    """The entries of a COCO results file, or of JSON lines with its keys. None for any other file."""
    if form.results_image_column or form.results_caption_column or not _may_be_json(path):
        return None
    try:
        records = list(_json_records(files.read_text(path, form.results_encoding)))
    except (ValueError, RecursionError):  # The reader of other formats says what is wrong, and where.
        return None
    if records and not _is_coco(records[0]):
        return None
    return _coco_entries(records, path)


def _may_be_json(path: str) -> bool:
    return not files.is_folder(path) and not path.lower().endswith((".csv", ".tsv", ".parquet", ".tar"))


def _json_records(text: str) -> Iterator[Any]:
    """The items of a JSON list, which may be under "results", or JSON values one after another."""
    end = 0
    while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        value, end = json.JSONDecoder(strict=False).raw_decode(text, start)
        if isinstance(value, dict) and _key(value) is None:
            value = value.get("results", value.get("predictions", value))
        yield from value if isinstance(value, list) else [value]


def _is_coco(record: Any) -> bool:
    return (
        isinstance(record, dict)
        and ("caption" in record or "error" in record)
        and isinstance(_key(record), int | float | str)
        and not any(_is_prediction(name, value) for name, value in record.items())
    )


def _is_prediction(name: str, value: Any) -> bool:
    """Whether a field is named as a system's output and holds a sentence, rather than a class or a score."""
    is_sentence = isinstance(value, str) and (" " in value or not value.isascii())
    return is_sentence and bool(
        re.fullmatch(f"{_PREDICTION}|{_OTHER_CAPTION}", re.sub(r"[\W_]", "", name.lower()))
    )


def _key(record: dict[str, Any]) -> Any:
    return next((record[key] for key in _ID_KEYS if key in record), None)


def _coco_entries(records: Sequence[Any], source: str) -> list[Entry]:
    entries = []
    for number, record in enumerate(records, 1):
        where = f"{source}, entry {number}"
        require(isinstance(record, dict), f"{where} is not an object. {_SHAPE}")
        key = _key(record)
        if isinstance(key, float) and key.is_integer():  # As pandas writes a column that has gaps.
            key = int(key)
        if isinstance(key, bool) or not isinstance(key, int | str):
            raise UserError(f'{where} has no "image_id" that is a whole number or a name. {_SHAPE}')
        require("caption" in record or "error" in record, f'{where} has no "caption". {_SHAPE}')
        caption = record.get("caption")
        if isinstance(caption, list) and len(caption) == 1:  # As pycocoevalcap's scorers take it.
            caption = caption[0]
        require(isinstance(caption, str | None), f"{where} has a caption that is not one string. {_SHAPE}")
        file = next((record[name] for name in _FILE_KEYS if isinstance(record.get(name), str)), None)
        if caption is not None:
            entries.append(Entry(key, caption, file))
    return entries


def _read_other(path: str, form: ResultsFormat, notes: list[str]) -> list[Entry]:
    source = _Source(
        (path,),
        image_column=form.results_image_column,
        caption_columns=(form.results_caption_column,) if form.results_caption_column else (),
        encoding=form.results_encoding,
    )
    listing = annotations.listing_of(path, source)
    notes += map(_with_results_flags, listing.notes)
    has_null = re.search("JSON|Parquet", listing.format)  # Elsewhere, an empty cell stands for no caption.
    return [
        Entry(image.id, caption, image.name if image.name != str(image.id) else None)
        for image in listing.images
        for caption in image.captions
        if caption.strip() or has_null
    ]


def _with_results_flags(message: str) -> str:
    """A message of the caption readers names their flags, which here apply to the references."""
    return re.sub("|".join(_FLAGS), lambda found: _FLAGS[found[0]], message)


def _doubled(keys: Sequence[Id | None]) -> list[str]:
    return [key for key, count in collections.Counter(map(str, keys)).items() if count > 1]
