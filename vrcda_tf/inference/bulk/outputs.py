"""Where captions go: a CSV, JSON lines or COCO results file, or a text file beside each photo."""

import collections
import contextlib
import csv
import functools
import io
import json
import os
from collections.abc import Callable, Mapping
from typing import Any

from tfrecords_tools.io import files, paths, storage
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.names import folded, is_photo
from tfrecords_tools.io.storage import short_digest
from vrcda_tf.inference.bulk.sources import Image
from vrcda_tf.inference.caption import Ranked

Captions = Mapping[Image, Ranked]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def require_usable(path: str) -> None:
    """Refuses an unknown extension, and any file but an earlier job's that is unchanged."""
    require(
        _extension(path) in _FORMATS, f"Give --out a name that ends in {', '.join(_FORMATS)}, not {path!r}."
    )
    require(not files.is_folder(path), f"{path} is a folder. Give --out a file.")
    _require_replaceable(path)
    if not files.is_remote(path):
        files.make_folder(folder := os.path.dirname(path) or ".")
        require(os.access(folder, os.W_OK), f"{folder} cannot be written to. Give --out another folder.")


def write(path: str, captions: Captions) -> None:
    """Writes a UTF-8 file that appears whole or not at all."""
    text = _FORMATS[_extension(path)](captions)
    content = text.encode(errors="backslashreplace")  # A file's name may not be UTF-8.
    _require_replaceable(path)
    storage.write_bytes(path, content)
    with contextlib.suppress(OSError):  # Without the mark, the file is only kept safe.
        storage.write_bytes(_mark(content), b"")


def _require_replaceable(path: str) -> None:
    content = files.read_bytes(path) if files.exists(path) else b""
    require(
        not content or files.exists(_mark(content)),
        f"{path} exists, and `vrcda caption` did not write it as it is now. Give --out another name, or "
        "remove it.",
    )


def _mark(content: bytes) -> str:
    """An empty file in the user's cache, which says that this content was written here."""
    return os.path.join(paths.cache_folder(), "captions", short_digest(content))


def identity(image: Image) -> dict[str, Any]:
    """The fields that say which image a row is of."""
    return {"image": image.name} | ({} if image.id is None else {"image_id": image.id})


def confidence(ranked: Ranked) -> dict[str, float]:
    return {} if ranked.confidence is None else {"confidence": round(ranked.confidence, 3)}


def alternatives(n_best: list[tuple[str, float]]) -> dict[str, Any]:
    """The fields that hold the n best captions, if there are several."""
    captions, log_probs = zip(*n_best, strict=True)
    return {"captions": captions, "log_probs": log_probs} if len(n_best) > 1 else {}


def _fields(ranked: Ranked) -> dict[str, Any]:
    n_best = [(caption, round(log_prob, 4)) for caption, log_prob in ranked.n_best]
    return {"caption": ranked.text, "log_prob": n_best[0][1], **confidence(ranked), **alternatives(n_best)}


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
        identity(image)
        | {"image": _as_text(image.name, "./")}
        | _fields(Ranked([one], None if rank else ranked.confidence))
        for image, ranked in captions.items()
        for rank, one in enumerate(ranked.n_best)
    ]
    writer = csv.DictWriter(text := io.StringIO(), rows[0])
    writer.writeheader()
    writer.writerows({name: _as_text(cell) for name, cell in row.items()} for row in rows)
    return text.getvalue()


def _as_text(cell: Any, prefix: str = "'") -> Any:
    """A cell that a spreadsheet will not take for a formula."""
    return prefix + cell if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell


def _extension(path: str) -> str:
    return os.path.splitext(path)[1].lower()


_FORMATS: dict[str, Callable[[Captions], str]] = {".csv": _csv, ".jsonl": _json_lines, ".json": _coco}


class Sidecars:
    """`a.jpg` gets `a.txt`, or `a.jpg.txt` if there is an `a.png` too. No file is ever overwritten."""

    def __init__(self) -> None:
        self._photos_in = functools.cache(_photos_by_stem)
        self.written = 0

    def exists(self, photo: str) -> bool:
        """Where two photos could own `a.txt`, it belongs to the one that was in the folder first."""
        if files.exists(f"{photo}.txt"):
            return True
        if not files.exists(f"{_stem(photo)}.txt"):
            return False
        rivals = [other for other in self._namesakes(photo) if not files.exists(f"{other}.txt")]
        return len(rivals) < 2 or os.path.basename(min(rivals, key=_arrival)) == os.path.basename(photo)

    def write(self, photo: str, caption: str) -> None:
        """Writes a photo's text file, unless it has one."""
        if self.exists(photo):
            return
        path = f"{photo if len(self._namesakes(photo)) > 1 else _stem(photo)}.txt"
        try:
            storage.write_bytes(path, f"{caption}\n".encode())
        except OSError as error:
            raise UserError(f"Its .txt file cannot be written: {error.strerror}.") from None
        self.written += 1

    def _namesakes(self, photo: str) -> list[str]:
        folder, file = os.path.split(photo)
        return self._photos_in(folder)[folded(_stem(file))]


def _photos_by_stem(folder: str) -> dict[str, list[str]]:
    found = collections.defaultdict(list)
    for file in filter(is_photo, files.children(folder) if files.is_folder(folder or ".") else ()):
        found[folded(_stem(file))].append(os.path.join(folder, file))
    return found


def _arrival(photo: str) -> int:
    """A copy may keep the time of its last change, but not the time of its inode."""
    return files.modified(photo) if files.is_remote(photo) else os.stat(photo).st_ctime_ns


def _stem(photo: str) -> str:
    return os.path.splitext(photo)[0]
