"""A file that a flag names as a command's output. A command replaces only what it wrote."""

import contextlib
import dataclasses
import os

from tfrecords_tools.io import files, paths, storage
from tfrecords_tools.io.errors import require


@dataclasses.dataclass(frozen=True)
class OutputFile:
    """Call `check` before the work, and `write` after it."""

    path: str
    flag: str  # The flag that names it, for messages.
    kind: str  # Such as "captions". Only an unchanged file of the same kind is replaced.

    def check(self) -> None:
        """Refuses a path that holds a user's file, or that cannot be written."""
        self._require_replaceable()
        if not files.is_remote(self.path):
            files.make_folder(folder := os.path.dirname(self._target))
            require(
                os.access(folder, os.W_OK), f"{folder} cannot be written to. Give {self.flag} another folder."
            )

    def write(self, content: bytes) -> None:
        """The file appears whole or not at all."""
        self._require_replaceable()
        storage.write_bytes(self._target, content)
        with contextlib.suppress(OSError):  # Without the mark, the file is only kept safe.
            storage.write_bytes(self._mark(content), b"")

    @property
    def _target(self) -> str:
        """A symbolic link is written through, and stays."""
        return self.path if files.is_remote(self.path) else os.path.realpath(self.path)

    def _require_replaceable(self) -> None:
        path = self.path
        if not files.exists(path):
            return
        require(not files.is_folder(path), f"{path} is a folder. Give {self.flag} a file name.")
        require(
            files.is_remote(path) or os.path.isfile(path),
            f"{path} is a device or a pipe. Give {self.flag} a file name.",
        )
        size = files.size(path)
        require(
            size == 0 or (size <= files.MAX_BYTES and files.exists(self._mark(files.read_bytes(path)))),
            f"{path} exists, and this command did not write it as it is now. Give {self.flag} another name, "
            "or remove it.",
        )

    def _mark(self, content: bytes) -> str:
        """An empty file in the user's cache, which says that a command wrote this content."""
        return os.path.join(paths.cache_folder(), self.kind, storage.short_digest(content))
