"""A caption in a text file beside each photo, as `vrcda prepare` and most image trainers read them."""

import collections
import functools
import os

from tfrecords_tools.io import files, storage
from tfrecords_tools.io.errors import UserError
from tfrecords_tools.io.names import folded, is_photo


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
