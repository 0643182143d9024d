"""From a name in the annotations to a file under `--images`, and never outside it."""

import functools
import os
import posixpath

from tfrecords_tools.io import files, paths
from tfrecords_tools.io.errors import require
from tfrecords_tools.io.names import NameIndex, without_query


class PhotoFolder:
    """A folder of photos, in which names are looked up by the rules of `NameIndex`."""

    def __init__(self, folder: str) -> None:
        folder = paths.expand(folder)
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
        positions = self._index.find(relative) or self._index.find(without_query(name))
        found = [self._files[position] for position in positions[:3]]
        require(found, outside if foreign else f"{name} is not in {self.folder}.")
        require(len(found) == 1, f"{name} may be {' or '.join(found)}. Give its folder in the annotations.")
        return os.path.join(self.folder, found[0])

    @functools.cached_property
    def _files(self) -> list[str]:
        return files.walk(self.folder)

    @functools.cached_property
    def _index(self) -> NameIndex:
        return NameIndex(self._files, any_extension=False)


def _leaves(relative: str) -> bool:
    return relative.split("/")[0] == ".."
