"""From a name in the annotations to a file under `--images`, and never outside it."""

import collections
import functools
import os
import posixpath
import unicodedata

from tfrecords_tools.annotations import files
from tfrecords_tools.errors import require


class PhotoFolder:
    def __init__(self, folder: str) -> None:
        require(files.is_folder(folder), f"{folder} is not a folder. Give --images the folder of the photos.")
        self.folder = folder

    def locate(self, name: str) -> str:
        """The photo's path. It may lie deeper or shallower than the name says, as COCO's do in `val2017`."""
        relative = posixpath.normpath(name.replace("\\", "/"))
        if posixpath.isabs(relative):
            relative = os.path.relpath(relative, self.folder)
        require(relative.split("/")[0] != "..", f"{name} leads outside {self.folder}, so it is not read.")
        if files.is_file(path := os.path.join(self.folder, relative)):
            return path
        wanted = _parts(relative)
        found = [file for file in self._by_name.get(wanted[-1], ()) if _same_tail(wanted, _parts(file))]
        require(found, f"{name} is not in {self.folder}.")
        require(
            len(found) == 1, f"{name} may be {' or '.join(found[:3])}. Give its folder in the annotations."
        )
        return os.path.join(self.folder, found[0])

    @functools.cached_property
    def _by_name(self) -> dict[str, list[str]]:
        """Files by their name, and photos also by their name without its extension."""
        index = collections.defaultdict(list)
        for file in files.walk(self.folder):
            name = _parts(file)[-1]
            index[name].append(file)
            if is_photo(name):
                index[posixpath.splitext(name)[0]].append(file)
        return index


def is_photo(name: str) -> bool:
    return name.lower().endswith((".jpg", ".jpeg", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff"))


def _parts(path: str) -> list[str]:
    """A path's parts as Windows and macOS compare them."""
    return unicodedata.normalize("NFC", path).casefold().split("/")


def _same_tail(one: list[str], other: list[str]) -> bool:
    return all(a == b for a, b in zip(reversed(one[:-1]), reversed(other[:-1]), strict=False))
