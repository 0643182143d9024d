"""Users' files, local or remote. Only a remote path such as `gs://...` loads TensorFlow."""

import glob as local
import io
import os
from typing import IO, Any

import charset_normalizer

from tfrecords_tools.errors import UserError, require

MAX_BYTES = 2**30  # Seven times Karpathy's COCO file.


def _gfile() -> Any:
    import tensorflow as tf

    return tf.io.gfile


def is_folder(path: str) -> bool:
    return _gfile().isdir(path) if "://" in path else os.path.isdir(path)


def is_file(path: str) -> bool:
    return (_gfile().exists(path) if "://" in path else os.path.exists(path)) and not is_folder(path)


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
        size = _gfile().stat(path).length if "://" in path else os.path.getsize(path)
        require(size <= MAX_BYTES, f"{path} is larger than the limit of 1 GiB. Split it into several files.")
        return file.read()


def read_text(path: str) -> str:
    text = charset_normalizer.from_bytes(read_bytes(path)).best()
    if text is None:
        raise UserError(f"{path} is not a text file. Save the captions as CSV or JSON.")
    return str(text)
