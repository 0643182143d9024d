"""Users' files, local or remote. Only a remote path such as `gs://...` loads TensorFlow."""

import glob as local
import io
import os
import re
from typing import IO, Any

import charset_normalizer

from tfrecords_tools.io.errors import UserError, require

MAX_BYTES = 2**30  # Seven times Karpathy's COCO file.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "gb18030"]  # With more, short files are guessed wrongly.
_NOT_TEXT = (b"PK\3\4", b"\xd0\xcf\x11\xe0", b"PAR1", b"\x1f\x8b", b"\xff\xd8\xff", b"\x89PNG", b"%PDF")


def _gfile() -> Any:
    import tensorflow as tf

    return tf.io.gfile


def is_folder(path: str) -> bool:
    return _gfile().isdir(path) if "://" in path else os.path.isdir(path)


def exists(path: str) -> bool:
    return _gfile().exists(path) if "://" in path else os.path.exists(path)


def is_file(path: str) -> bool:
    return exists(path) and not is_folder(path)


def size(path: str) -> int:
    return _gfile().stat(path).length if "://" in path else os.path.getsize(path)


def children(folder: str) -> list[str]:
    """The names in a folder, sorted, without hidden ones."""
    names = _gfile().listdir(folder) if "://" in folder else os.listdir(folder or ".")
    return sorted(name.rstrip("/") for name in names if not name.startswith((".", "__MACOSX")))


def walk(folder: str, depth: int = 6) -> list[str]:
    """The files under a folder, relative to it. The depth bounds a loop of links."""
    found = []
    for name in children(folder):
        if not is_folder(path := os.path.join(folder, name)):
            found.append(name)
        elif depth:
            found += [f"{name}/{below}" for below in walk(path, depth - 1)]
    return found


def glob(pattern: str) -> list[str]:
    return sorted(_gfile().glob(pattern) if "://" in pattern else local.glob(pattern))


class _Remote(io.RawIOBase):
    """A `GFile` with the interface of Python's own files, which h5py and a bounded `readline` need."""

    def __init__(self, path: str) -> None:
        self._file = _gfile().GFile(path, "rb")

    def readable(self) -> bool:
        return True

    seekable = readable

    def readinto(self, buffer: Any) -> int:
        content = self._file.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._file.seek(offset, whence)
        return self._file.tell()


def open_bytes(path: str) -> IO[bytes]:
    require(is_file(path), f"{path} does not exist.")
    return io.BufferedReader(_Remote(path), 2**20) if "://" in path else open(path, "rb", 2**18)


def read_bytes(path: str) -> bytes:
    with open_bytes(path) as file:
        require(size(path) <= MAX_BYTES, f"{path} is larger than the limit of 1 GiB. Split it up.")
        return file.read()


def read_text(path: str, encoding: str | None = None, notes: list[str] | None = None) -> str:
    """A file's text. If its encoding had to be guessed, `notes` is told."""
    content = read_bytes(path)
    require(
        not content.startswith(_NOT_TEXT),
        f"{path} is a workbook, an archive or a picture, not text. Save the captions as CSV or JSON.",
    )
    readings = charset_normalizer.from_bytes(
        content, cp_isolation=[encoding] if encoding else _ENCODINGS, threshold=99
    )
    best = min(readings, key=lambda r: (r.encoding != "utf_8", r.chaos, r.encoding), default=None)
    if best is None or "\0" in (text := str(best))[:2]:
        raise UserError(
            f"{path} is not {encoding or 'UTF-8'} text. Save it as UTF-8, or give its --encoding."
        )
    if notes is not None and not encoding and not best.encoding.startswith("utf"):
        sample = re.search(r"[^\0-\x7f].{0,20}", text)
        notes.append(
            f"{path} is read as {best.encoding}, which gives {sample and sample[0].strip()!r}. "
            "If that is wrong, give its --encoding."
        )
    return text
