"""Results files, which give one caption for each image. They are read as any caption file is."""

import collections
import dataclasses
import json
import numbers
import os
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from tfrecords_tools import annotations
from tfrecords_tools.io import files, paths
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.names import some
from tfrecords_tools.io.settings import check_types, converted
from tfrecords_tools.io.terminal import log
from tfrecords_tools.records import data_folder

Id = int | str

MAX_CAPTION = 5000  # Characters. ROUGE-L and METEOR take time that grows with the square of the length.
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


@dataclasses.dataclass(frozen=True)
class ResultsFormat:
    """How to read a results file whose layout is not recognised."""

    results_image_column: Annotated[str | None, "The results' column or key that names the images."] = None
    results_caption_column: Annotated[str | None, "The results' column or key of captions."] = None
    results_encoding: Annotated[str | None, "The results' text encoding, such as gbk or cp1250."] = None

    def __post_init__(self) -> None:
        check_types(self)


class _Source(annotations.Source):
    caption_patterns = (_PREDICTION, f"caption|text|{_OTHER_CAPTION}", "answer|response")
    has_splits = False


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


def read(path: paths.Path) -> dict[Id, str]:
    """Each id's caption in a results file. `read_entries` has the details."""
    return {entry.key: entry.caption for entry in read_entries(path)}


def read_entries(path: paths.Path, form: ResultsFormat = ResultsFormat()) -> list[Entry]:
    """Reads a results file.

    Args:
        path: A COCO results file, the output of `vrcda caption`, or captions in any other format.
        form: The file's columns and encoding, where they cannot be told.

    Returns:
        The entries, with distinct keys. One whose caption is null, or that has an `error`, is left out.
    """
    path = paths.expand(path)
    require(path, "Give --results a results file.")
    require(files.exists(path), f"{path} does not exist.")
    require(
        not files.is_file(os.path.join(path, data_folder.PLAN)),
        f"{path} is a folder of prepared data, which holds references. {_SHAPE}",
    )
    try:
        entries = _read_listing(path, form)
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
    entries = []
    for key, caption in captions.items():
        texts = () if caption is None else converted("results", caption, tuple[str, ...])
        require(len(texts) <= 1, f"The results give {key} several captions. Keep one.")
        entries += [Entry(as_id(key), text) for text in texts]
    require(entries, "The results hold no captions.")
    return entries


def as_id(key: Any) -> Id:
    """A Python program's key of an image, which may be a `Path` or one of NumPy's integers."""
    return int(key) if isinstance(key, numbers.Integral) else str(key)


def _read_listing(path: str, form: ResultsFormat) -> list[Entry]:
    source = _Source(
        (path,),
        image_column=form.results_image_column,
        caption_columns=(form.results_caption_column,) if form.results_caption_column else (),
        encoding=form.results_encoding,
    )
    listing = annotations.listing_of(path, source)
    for note in listing.notes:
        log.info(_with_results_flags(note))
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
