"""From a name in the annotations to a file under `--images`, and never outside it."""

import collections
import functools
import os
import posixpath
import re
import unicodedata

from tfrecords_tools.io import files
from tfrecords_tools.io.errors import require
from tfrecords_tools.io.photos import is_photo


class PhotoFolder:
    def __init__(self, folder: str) -> None:
        require(files.is_folder(folder), f"{folder} is not a folder. Give --images the folder of the photos.")
        self.folder = folder

    def locate(self, name: str) -> str:
        """The photo's path. It may lie deeper or shallower than the name says, as COCO's do in `val2017`."""
        relative = posixpath.normpath(name.replace("\\", "/"))
        if posixpath.isabs(relative) and not _leaves(within := os.path.relpath(relative, self.folder)):
            relative = within
        outside = f"{name} leads outside {self.folder}, so it is not read."
        require(not _leaves(relative), outside)
        foreign = posixpath.isabs(relative)  # Perhaps of another machine: only its end is looked for.
        if not foreign and files.is_file(path := os.path.join(self.folder, relative)):
            return path
        wanted = _parts(relative)
        namesakes = self._by_name.get(wanted[-1]) or self._by_name.get(_unpadded(wanted[-1])) or []
        found = [file for file in namesakes if _same_tail(wanted, _parts(file))]
        require(found, outside if foreign else f"{name} is not in {self.folder}.")
        require(
            len(found) == 1, f"{name} may be {' or '.join(found[:3])}. Give its folder in the annotations."
        )
        return os.path.join(self.folder, found[0])

    @functools.cached_property
    def _by_name(self) -> dict[str, list[str]]:
        """Files by their name, and photos also by their bare name."""
        index = collections.defaultdict(list)
        for file in files.walk(self.folder):
            name = _parts(file)[-1]
            index[name].append(file)
            if is_photo(name):
                index[bare(name)].append(file)
        return index


def folded(path: str) -> str:
    """A path as Windows and macOS compare it."""
    return unicodedata.normalize("NFC", path).casefold().replace("\\", "/")


def bare(name: str) -> str:
    """A folded file name without its extension. A number also loses COCO's prefix and the zeros in front."""
    return _unpadded(posixpath.splitext(name)[0] if is_photo(name) else name)


def _unpadded(stem: str) -> str:
    number = re.fullmatch(r"(?:coco_[a-z]+\d{4}_)?([0-9]+)", stem)
    return (number[1].lstrip("0") or "0") if number else stem


def _leaves(relative: str) -> bool:
    return relative.split("/")[0] == ".."


def _parts(path: str) -> list[str]:
    return folded(path).split("/")


def _same_tail(one: list[str], other: list[str]) -> bool:
    return all(a == b for a, b in zip(reversed(one[:-1]), reversed(other[:-1]), strict=False))
