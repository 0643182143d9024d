"""How image names compare. `matching` joins whole files by these rules."""

import collections
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Sequence

PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff"),
    *(".heic", ".heif", ".hif", ".avif"),
)
_FEW = 16  # Paths that differ in letter case or leading zeros alone. More are namesakes in other folders.
_NUMBER = re.compile(r"(?:coco_[a-z]+\d{4}_)?([0-9]+)")


def is_photo(name: str) -> bool:
    """Whether a name has a photo's extension."""
    return name.lower().endswith(PHOTO_SUFFIXES)


def without_query(name: str) -> str:
    """A web address without its `?v=1`. Any other name is kept."""
    return name.partition("?")[0] if "://" in name else name


def normalized(name: str) -> str:
    """A path with one spelling for its accents and its slashes."""
    return posixpath.normpath(unicodedata.normalize("NFC", name.strip()).replace("\\", "/"))


def folded(name: str) -> str:
    """A path as Windows and macOS compare it: normalized, and without letter case."""
    return normalized(name).casefold()


def stem(file: str) -> str:
    """A folded file name without a photo's extension. A number loses COCO's prefix and its leading zeros."""
    file = _without_extension(file)
    return (number[1].lstrip("0") or "0") if (number := _NUMBER.fullmatch(file)) else file


def some(names: Sequence[str]) -> str:
    """A count with the first few names, for a message."""
    return f"{len(names):,} ({', '.join(names[:3])}{', ...' if len(names) > 3 else ''})"


class NameIndex:
    """Finds which of many paths a name means, in a time that does not grow with their number.

    A name fits a path if one ends with the other, whatever the letter case and the spelling of accents:
    `cats/1.jpg` fits `1.jpg` and `photos/cats/1.jpg`, and never `birds/1.jpg`. The best fit shares the most
    folders, then has the same extension, then is the whole name, and then is spelled the same.

    Args:
        paths: The paths to choose from.
        any_extension: Whether `a.png` may mean `a.jpg`. A name with no extension always may.
    """

    def __init__(self, paths: Iterable[str], any_extension: bool = True) -> None:
        self._paths = list(paths)
        self._any_extension = any_extension
        # A key is a folder, or the last levels of one, and a file name or its stem.
        self._whole: dict[tuple[str, str, bool], list[int]] = collections.defaultdict(list)
        self._tails: dict[tuple[str, str, bool], list[int]] = collections.defaultdict(list)
        for position, path in enumerate(self._paths):
            folders, file = _split(folded(path))
            for spelling in ((file, False), (stem(file), True)):
                self._whole[folders[0], *spelling].append(position)
                for folder in folders[1:]:
                    self._tails[folder, *spelling].append(position)

    def find(self, name: str) -> Sequence[int]:
        """The positions of the paths that fit best: none, one, or several if the name is ambiguous."""
        folders, file = _split(folded(name))
        spellings = [(file, False)]
        if self._any_extension or not is_photo(file):
            spellings.append((stem(file), True))
        for level, folder in enumerate(folders):
            for spelling in spellings:
                key = (folder, *spelling)
                found = self._whole.get(key) or (self._tails.get(key) if level == 0 else None)
                if found:
                    return self._spelled_alike(name, found) if 1 < len(found) <= _FEW else found
        return ()

    def _spelled_alike(self, name: str, found: Sequence[int]) -> Sequence[int]:
        """Those whose files have the name's very letters and digits, or else all."""
        file = posixpath.basename(normalized(name))
        files = {position: posixpath.basename(normalized(self._paths[position])) for position in found}
        return [
            position for position, own in files.items() if file in (own, _without_extension(own))
        ] or found


def _without_extension(file: str) -> str:
    return file.rpartition(".")[0] if is_photo(file) else file


def _split(path: str) -> tuple[list[str], str]:
    """`a/b/c.jpg` as its folder with ever fewer levels, `["a/b", "b", ""]`, and its file name."""
    *folders, file = path.lstrip("/").split("/")
    folders = folders[-32:]  # So that a name of thousands of slashes stays cheap.
    return ["/".join(folders[start:]) for start in range(len(folders) + 1)], file
