"""Remote storage such as `gs://`, through `tf.io.gfile`, with the interface and errors of Python's files."""

import contextlib
import errno
import io
import os
from collections.abc import Iterator
from typing import Any

_ERROR_NUMBERS = {
    "NotFoundError": errno.ENOENT,
    "PermissionDeniedError": errno.EACCES,
    "UnauthenticatedError": errno.EACCES,
    "ResourceExhaustedError": errno.ENOSPC,
}


@contextlib.contextmanager
def gfile(path: str) -> Iterator[Any]:
    """Yields `tf.io.gfile`, and turns its errors into an `OSError` that names the path."""
    import tensorflow as tf

    try:
        yield tf.io.gfile
    except tf.errors.OpError as error:
        raise OSError(_ERROR_NUMBERS.get(type(error).__name__, errno.EIO), error.message, path) from error


def call(operation: str, path: str, *arguments: Any) -> Any:
    """Calls one function of `tf.io.gfile`."""
    with gfile(path) as module:
        return getattr(module, operation)(path, *arguments)


class File(io.RawIOBase):
    """A `GFile` as a raw binary file, for mode "rb" or "wb". Only one that is read can seek."""

    def __init__(self, path: str, mode: str) -> None:
        self.name, self.mode = path, mode
        self._file = call("GFile", path, mode)
        if self.writable():
            self.write(b"")  # A GFile is only created by its first write.

    def readable(self) -> bool:
        return self.mode == "rb"

    seekable = readable

    def writable(self) -> bool:
        return self.mode == "wb"

    def readinto(self, buffer: Any) -> int:
        with gfile(self.name):
            content = self._file.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def readall(self) -> bytes:
        with gfile(self.name):
            return self._file.read()

    def write(self, content: Any) -> int:
        with gfile(self.name):
            self._file.write(content := bytes(content))
        return len(content)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if not self.seekable():
            raise io.UnsupportedOperation("seek")
        with gfile(self.name):
            self._file.seek(offset, whence)
            return self._file.tell()

    def close(self) -> None:
        if not self.closed:
            super().close()
            with gfile(self.name):
                self._file.close()
