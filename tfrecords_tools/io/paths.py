"""Paths as users give them. Every path from a flag or an argument passes through here first."""

import os
from collections.abc import Sequence

from tfrecords_tools.io import files

Path = str | os.PathLike[str]


def expand(path: Path) -> str:
    """Returns a path as a string, with a leading `~` expanded. A shell leaves it in `--flag=~/x`."""
    return os.path.expanduser(os.fspath(path))


def split(value: Path | Sequence[Path]) -> list[str]:
    """Reads one path or several.

    Args:
        value: A path, a sequence of paths, or a string of paths with commas between them. A comma is part
            of a name where the parts around it name something that exists, such as `runs/lr=0.1,w=32`.

    Returns:
        The paths, expanded. Empty ones are left out.
    """
    if isinstance(value, os.PathLike):
        return [expand(value)]
    if not isinstance(value, str):
        return [expand(path) for path in value if path]
    parts, found = value.split(","), []
    while parts:
        lengths = range(len(parts), 1, -1)
        length = next((n for n in lengths if files.exists(expand(",".join(parts[:n])))), 1)
        found.append(expand(",".join(parts[:length])))
        parts = parts[length:]
    return [path for path in found if path]
