"""File operations for local and remote paths alike.

Only a remote path such as `gs://...` loads TensorFlow. A failure is an `OSError` on either kind.
"""

import codecs
import contextlib
import glob as local_glob
import gzip
import io
import itertools
import os
import re
import shutil
import zlib
from collections.abc import Iterator
from typing import IO, cast

from tfrecords_tools.io import remote
from tfrecords_tools.io.errors import UserError, require

MAX_BYTES = 2**30  # Seven times Karpathy's COCO file.
GZIP_ERRORS = (gzip.BadGzipFile, EOFError, zlib.error)
_GZIP = b"\x1f\x8b"
_CHUNK = 2**20
_TOO_LARGE = "is larger than the limit of 1 GiB. Split it up."
_BYTE_ORDER_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),  # First, since it begins as UTF-16's does.
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8": (codecs.BOM_UTF8,),
}
# Hidden files, and what macOS, Windows, Synology and QNAP keep among a user's own.
_HIDDEN = re.compile(
    r"\..*|__MACOSX|\$RECYCLE\.BIN|RECYCLER|System Volume Information|@eaDir|[#@]recycle|#snapshot"
    r"|@Recently-Snapshot|lost\+found",
    re.IGNORECASE | re.DOTALL,
)
_NOT_TEXT = (b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\xff\xd8\xff", b"\x89PNG", b"%PDF")
_REMOTE = re.compile(r"[a-z][a-z0-9]*://")


class EncodingError(UserError):
    """A file is not text in the expected encoding. `flag` gives the encoding, if that is a remedy."""

    def __init__(self, name: str, problem: str, flag: str | None = None) -> None:
        other = f", or give its {flag}, such as cp1252, gbk or shift_jis" if flag else ""
        super().__init__(f'{name}, {problem} Save the file as UTF-8 ("CSV UTF-8" in Excel){other}.')
        self.name, self.problem = name, problem


def is_remote(path: str) -> bool:
    return bool(_REMOTE.match(os.fspath(path)))


def exists(path: str) -> bool:
    return remote.call("exists", path) if is_remote(path) else os.path.exists(path)


def is_folder(path: str) -> bool:
    return remote.call("isdir", path) if is_remote(path) else os.path.isdir(path)


def is_file(path: str) -> bool:
    return exists(path) and not is_folder(path)


def size(path: str) -> int:
    return remote.call("stat", path).length if is_remote(path) else os.path.getsize(path)


def modified(path: str) -> int:
    """When a file was last written, in nanoseconds."""
    return remote.call("stat", path).mtime_nsec if is_remote(path) else os.stat(path).st_mtime_ns


def listdir(folder: str) -> list[str]:
    """All the names in a folder, sorted."""
    names = remote.call("listdir", folder) if is_remote(folder) else os.listdir(folder or ".")
    return sorted(name.rstrip("/") for name in names)


def children(folder: str) -> list[str]:
    """The names in a folder, sorted, without hidden ones."""
    return [name for name in listdir(folder) if not _HIDDEN.fullmatch(name)]


def walk(folder: str) -> list[str]:
    """The files at any depth under a folder, relative to it, without hidden ones.

    Links are followed, except one that leads back to a folder that it lies in.
    """
    found = []
    pending: list[tuple[str, frozenset[str]]] = [("", frozenset())]
    while pending:
        name, above = pending.pop()
        path = os.path.join(folder, name) if name else folder
        if name and not is_folder(path):
            found.append(name)
        elif (real := path if is_remote(path) else os.path.realpath(path)) not in above:
            above |= {real}
            pending += [(os.path.join(name, child), above) for child in reversed(children(path))]
    return found


def glob(pattern: str) -> list[str]:
    """The paths that match a pattern. A leading folder that exists, such as `exp [1]`, is no pattern."""
    if is_remote(pattern):
        return sorted(remote.call("glob", pattern))
    folder = os.path.dirname(pattern)
    while folder and not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    return sorted(local_glob.glob(local_glob.escape(folder) + pattern[len(folder) :]))


def make_folder(path: str) -> None:
    """Makes a folder and its parents, unless it exists."""
    if is_remote(path):
        remote.call("makedirs", path)
    else:
        os.makedirs(path or ".", exist_ok=True)


def rename(path: str, target: str) -> None:
    """Moves a file or a folder. A file that is at the target is replaced."""
    if is_remote(path):
        remote.call("rename", path, target, True)
    else:
        os.replace(path, target)


def remove(path: str) -> None:
    """Removes a file, or a folder with all that it holds. A path that does not exist is no error."""
    if is_remote(path):
        if exists(path):
            remote.call("rmtree" if is_folder(path) else "remove", path)
    elif os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.remove(path)


def create(path: str) -> IO[bytes]:
    """Opens a file for writing. `storage.writing` makes one that appears whole or not at all."""
    return io.BufferedWriter(remote.File(path, "wb"), 2**20) if is_remote(path) else open(path, "wb")


def open_bytes(path: str) -> IO[bytes]:
    """Opens a file for reading, or raises a `UserError` if there is none."""
    require(is_file(path), f"{path} does not exist.")
    return io.BufferedReader(remote.File(path, "rb"), 2**20) if is_remote(path) else open(path, "rb", 2**18)


def is_gzipped(path: str) -> bool:
    with open_bytes(path) as file:
        return file.read(2) == _GZIP


@contextlib.contextmanager
def open_decompressed(path: str) -> Iterator[IO[bytes]]:
    """Opens a file for reading, through gzip if it is gzipped."""
    with open_bytes(path) as file:
        is_plain = file.read(2) != _GZIP
        file.seek(0)
        try:
            yield file if is_plain else cast(IO[bytes], gzip.GzipFile(fileobj=file))
        except GZIP_ERRORS as error:
            raise UserError(f"{path} is not a whole gzip file ({error}). Copy it again.") from None


def read_bytes(path: str) -> bytes:
    with open_bytes(path) as file:
        require(size(path) <= MAX_BYTES, f"{path} {_TOO_LARGE}")
        return file.read()


def read_text(path: str, encoding: str | None = None, flag: str | None = "--encoding") -> str:
    """Reads a text file, which may be gzipped. The other arguments are those of `decode`."""
    with open_decompressed(path) as file:
        require(size(path) <= MAX_BYTES, f"{path} {_TOO_LARGE}")
        content = b"".join(itertools.islice(iter(lambda: file.read(_CHUNK), b""), MAX_BYTES // _CHUNK))
        require(not file.read(1), f"{path} {_TOO_LARGE}")
    require(
        not content.startswith(_NOT_TEXT),
        f"{path} is a workbook, an archive or a picture, not text. Save the captions as CSV or JSON.",
    )
    return decode(content, path, encoding, flag)


def decode(content: bytes, name: str, encoding: str | None = None, flag: str | None = "--encoding") -> str:
    """Decodes text as its byte-order mark says, or else as `encoding` does, or else as UTF-8.

    Args:
        content: The bytes.
        name: Their file, for the message.
        encoding: The name of a Python codec.
        flag: The flag that gives `encoding`, if there is one.
    """
    marked = (codec for codec, marks in _BYTE_ORDER_MARKS.items() if content.startswith(marks))
    codec = next(marked, encoding or "utf-8")
    try:
        text = content.decode(codec)
        if "\0" not in text[:2]:  # UTF-16 without a mark passes for UTF-8.
            return text.removeprefix("\ufeff")
        line = 1
    except UnicodeDecodeError as error:
        line = len(re.split("\r\n?|\n", content[: error.start].decode(codec, "replace")))
    raise EncodingError(name, f"line {line} is not {codec.upper()} text.", flag)
