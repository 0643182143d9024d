"""COCO results files: `[{"image_id": 42, "caption": "a dog"}, ...]`."""

import collections
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from tfrecords_tools.annotations.listing import some
from tfrecords_tools.io import files, storage
from tfrecords_tools.io.errors import UserError, require

Id = int | str

MAX_CAPTION = 5000  # Characters. ROUGE-L and METEOR take time that grows with the square of the length.
_ID_KEYS = ("image_id", "image", "file_name", "filename", "id")
_SHAPE = 'A results file looks like [{"image_id": 42, "caption": "a dog"}, ...].'
_SPACE = re.compile(r"[\s\ufeff]*")


def write(path: str, captions: Mapping[Id, str], n_best: Mapping[Id, list[str]] | None = None) -> None:
    entries = [{"image_id": image, "caption": text} for image, text in captions.items()]
    storage.write_json(
        path, [e | {"captions": n_best[e["image_id"]]} for e in entries] if n_best else entries
    )


def read(path: str, notes: list[str] | None = None) -> dict[Id, str]:
    """Each id's caption, from a COCO results file or the lines of `vrcda caption --json`.

    An entry whose caption is null, or that has an `error` in its place, gives no caption. If the encoding
    had to be guessed, `notes` is told.
    """
    require(not files.is_folder(path), f"{path} is a folder. {_SHAPE}")
    guesses: list[str] = []
    values = _entries(path, files.read_text(path, notes=guesses))
    if guesses and notes is not None:
        notes.append(f"The encoding of {path} is guessed. To be sure of its letters, save it as UTF-8.")
    entries = [_entry(entry, f"{path}, entry {n}") for n, entry in enumerate(values, 1)]
    captions = [(image, caption) for image, caption in entries if caption is not None]
    require(captions, f"{path} holds no captions. {_SHAPE}")
    counts = collections.Counter(str(image) for image, _ in captions)
    doubled = [image for image, count in counts.items() if count > 1]
    require(not doubled, f"{path} has duplicate ids: {some(doubled)}. Keep one caption for each image.")
    return dict(captions)


def _entries(path: str, text: str) -> Iterator[Any]:
    """The items of one JSON list, or JSON values one after another."""
    end = 0
    while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, end = json.JSONDecoder(strict=False).raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise UserError(f"{path} is not JSON ({error}). {_SHAPE}") from None
        yield from value if isinstance(value, list) else [value]


def _entry(entry: Any, where: str) -> tuple[Id, str | None]:
    require(isinstance(entry, dict), f"{where} is not an object. {_SHAPE}")
    require("annotations" not in entry and "images" not in entry, f"{where} holds references. {_SHAPE}")
    image = next((entry[key] for key in _ID_KEYS if key in entry), None)
    if isinstance(image, float) and image.is_integer():  # As pandas writes a column that has gaps.
        image = int(image)
    if isinstance(image, bool) or not isinstance(image, int | str):
        raise UserError(f'{where} has no "image_id" that is a whole number or a name. {_SHAPE}')
    require("caption" in entry or "error" in entry, f'{where} has no "caption". {_SHAPE}')
    caption = entry.get("caption")
    if isinstance(caption, list) and len(caption) == 1:  # As pycocoevalcap's scorers take it.
        caption = caption[0]
    require(isinstance(caption, str | None), f"{where} has a caption that is not one string. {_SHAPE}")
    require(
        len(caption or "") <= MAX_CAPTION,
        f"{where} has a caption past the limit of {MAX_CAPTION:,} characters. Shorten it.",
    )
    return image, caption
