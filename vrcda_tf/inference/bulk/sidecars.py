"""A caption in a text file beside each photo, as `vrcda prepare` and most image trainers read them."""

import collections
import os
from collections.abc import Iterable

from tfrecords_tools.io import files, storage
from tfrecords_tools.io.names import folded


class Sidecars:
    """`a.jpg` gets `a.txt`, or `a.jpg.txt` if there is an `a.png` too. No file is ever overwritten."""

    def __init__(self, photos: Iterable[str]) -> None:
        self._stems = collections.Counter(folded(_stem(photo)) for photo in set(photos))
        self.written = 0

    def exists(self, photo: str) -> bool:
        return any(files.exists(f"{name}.txt") for name in (_stem(photo), photo))

    def write(self, photo: str, caption: str) -> None:
        """Writes a photo's text file, unless it has one."""
        if not self.exists(photo):
            name = photo if self._stems[folded(_stem(photo))] > 1 else _stem(photo)
            storage.write_bytes(f"{name}.txt", f"{caption}\n".encode())
            self.written += 1


def _stem(photo: str) -> str:
    return os.path.splitext(photo)[0]
