"""What a report calls photos and folders. It is handed on, so it holds no path of the user's machine."""

import collections
import posixpath
import re
from collections.abc import Iterable, Mapping

from tfrecords_tools.io.names import normalized, without_query

# A path from a root, a drive, the home folder or a folder above, or an address.
_ROOTED = re.compile(r"\s*(?:[/\\]|[a-z]:[/\\]|~[^/\\]*[/\\]|\.\.[/\\]|[a-z][a-z0-9]*://)", re.IGNORECASE)
_HOMES = ("home", "users")  # The folders in these are named after people.


def of_photos(names: Iterable[str]) -> dict[str, str]:
    """A label for each name that says where the photo lies. A name within the folder of photos needs none."""
    return of_paths(filter(_ROOTED.match, names))


def of_paths(paths: Iterable[str]) -> dict[str, str]:
    """Each path's last part. Namesakes in sibling folders also get their folder, as in `cats/1.jpg`."""
    parts = {path: posixpath.split(normalized(without_query(path))) for path in paths}
    folders = collections.defaultdict(set)
    for folder, name in parts.values():
        folders[name].add(folder)

    def needs_folder(namesakes: set[str]) -> bool:
        above, *others = {posixpath.dirname(folder) for folder in namesakes}
        return len(namesakes) > 1 and not others and posixpath.basename(above).lower() not in _HOMES

    longer = {name for name, namesakes in folders.items() if needs_folder(namesakes)}
    return {
        path: posixpath.join(posixpath.basename(folder), name) if name in longer else name
        for path, (folder, name) in parts.items()
    }


def substitute(text: str, labels: Mapping[str, str]) -> str:
    """A message with each path's label in its place."""
    for path in sorted((path for path in labels if path in text), key=len, reverse=True):
        text = text.replace(path, labels[path])
    return text
