"""Paths as users give them. Every path from a flag or an argument passes through here first."""

import itertools
import os
from collections.abc import Callable, Sequence

from tfrecords_tools.io import files

Path = str | os.PathLike[str]

_MAX_PARTS = 16  # Between the commas of one path.


def expand(path: Path) -> str:
    """Returns a path as a string, with a leading `~` expanded. A shell leaves it in `--flag=~/x`."""
    return os.path.expanduser(os.fspath(path))


def split(value: Path | Sequence[Path], exists: Callable[[str], bool] = files.exists) -> list[str]:
    """Reads one path or several.

    Args:
        value: A path, a sequence of paths, or a string of paths with commas between them. A comma is part
            of a name where the parts around it name something that exists, such as `runs/lr=0.1,w=32`.
        exists: Tells whether some parts, joined again, name something.

    Returns:
        The paths, expanded. Empty ones are left out.
    """
    if isinstance(value, os.PathLike):
        return [expand(value)]
    if not isinstance(value, str):
        return [expand(path) for path in value if path]
    parts, found = value.split(","), []
    while parts:
        most = 1 + len(list(itertools.takewhile(lambda part: "://" not in part, parts[1:_MAX_PARTS])))
        length = next((n for n in range(most, 1, -1) if exists(expand(",".join(parts[:n])))), 1)
        found.append(expand(",".join(parts[:length])))
        parts = parts[length:]
    return [path for path in found if path]


def cache_folder() -> str:
    """`$VRCDA_CACHE`, or else `vrcda` in the user's cache folder."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return expand(os.environ.get("VRCDA_CACHE") or os.path.join(user_cache, "vrcda"))


def absolute(path: str) -> str:
    return path if files.is_remote(path) else os.path.abspath(path)


def common_folder(paths: Sequence[str]) -> str:
    """The deepest folder that holds these files and folders. `os.path.commonpath` would spoil `gs://`."""
    folders = [path if files.is_folder(path) else os.path.dirname(path) or "." for path in paths]
    levels = zip(*(folder.rstrip("/").split("/") for folder in folders), strict=False)
    shared = [names[0] for names in itertools.takewhile(lambda names: len(set(names)) == 1, levels)]
    return "/" if shared == [""] else "/".join(shared)
