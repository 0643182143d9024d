"""Which image each entry of a results file, a feature file or a photo folder means."""

import collections
import dataclasses
import functools
import posixpath
from collections.abc import Iterable, Sequence
from typing import Generic, Protocol, TypeVar

from tfrecords_tools.io.names import NameIndex, folded, is_photo, normalized, stem


class Named(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def id(self) -> int | str: ...


Image = TypeVar("Image", bound=Named)
_Reading = list[Sequence[int]]  # For each key, the positions of the images that it may mean.


@dataclasses.dataclass(frozen=True)
class Match(Generic[Image]):
    """What a file's keys mean.

    Attributes:
        images: For each key its image, or None if it fits none or several. Two keys may mean one image.
        ambiguous: For each key that fits several images, the first few of them.
        notes: Sentences for the user, if the keys could be read in another way.
    """

    images: list[Image | None]
    ambiguous: dict[str, list[Image]]
    notes: list[str]


class Matcher(Generic[Image]):
    """Joins a file's keys to images, by one reading for the whole file.

    A key such as `7` may be an id or a file name without its extension. The reading that fits more images
    is used for every key. `NameIndex` has the rules for names.

    Args:
        images: Objects with a `name` and an `id`, such as `CaptionedImage`.
    """

    def __init__(self, images: Iterable[Image]) -> None:
        self._images = list(images)
        self._names = NameIndex(image.name for image in self._images)
        self._ids = {str(image.id): [position] for position, image in enumerate(self._images)}
        self._id_stems = collections.defaultdict(list)
        for position, image in enumerate(self._images):
            if image.id != image.name:
                self._id_stems[_file_stem(str(image.id))].append(position)

    @property
    def has_two_readings(self) -> bool:
        """Whether a number may mean one image as an id and another as a name."""
        stems = ((_file_stem(image.name), _file_stem(str(image.id))) for image in self._images)
        return any(name.isdigit() and name != number for name, number in stems)

    def match(self, keys: Sequence[int | str], names: Sequence[str | None] | None = None) -> Match[Image]:
        """Finds the image of each key.

        Args:
            keys: All of one file's ids, file names or paths.
            names: The file name that each entry gives beside its key, if any. A key may be a mere counter,
                so these are used, unless the keys fit more images and never contradict them.

        Returns:
            The images, in the order of the keys.
        """
        texts = [str(key) for key in keys]
        reading, notes = self._by_id_or_name(texts)
        if not any(reading):
            reading, notes = self._by_file_name(texts)
        given = [name or key for name, key in zip(names, texts, strict=True)] if names else texts
        if given != texts:
            by_name, name_notes = [self._names.find(name) for name in given], list[str]()
            if not any(by_name):
                by_name, name_notes = self._by_file_name(given)
            conflict = self._conflict(texts, reading, by_name, "The file names are used.")
            if conflict or _fitted(by_name) >= _fitted(reading):
                texts, reading, notes = given, by_name, conflict + name_notes
            elif any(is_photo(self._images[found[0]].name) for found in reading if found):
                notes.append("The ids fit more images than the file names beside them, so the ids are used.")
        return Match(
            [self._images[found[0]] if len(found) == 1 else None for found in reading],
            {
                key: [self._images[position] for position in found[:3]]
                for key, found in zip(texts, reading, strict=True)
                if len(found) > 1
            },
            notes,
        )

    def _by_id_or_name(self, keys: list[str]) -> tuple[_Reading, list[str]]:
        by_id: _Reading = []
        by_name: _Reading = []
        for key in keys:
            identified, named = self._find_id(key), self._names.find(key)
            is_number = _file_stem(key).isdigit() and not is_photo(key)  # Nothing else fits by accident.
            by_id.append(identified if is_number else identified or named)
            by_name.append(named if is_number else named or identified)
        ids, names = _fitted(by_id), _fitted(by_name)
        if ids == len(keys) > names:
            return by_id, []
        is_padded = any(key != "0" and _file(key).startswith("0") for key in keys)
        if names > ids or (names == ids and is_padded):
            choice = f"Names fit {names:,} images and ids {ids:,}, so all are read as names."
            return by_name, self._conflict(keys, by_id, by_name, choice)
        choice = (
            f"Ids fit {ids:,} images and names {names:,}, so all are read as ids. "
            "If names are meant, keep the photos' extensions in them."
        )
        return by_id, self._conflict(keys, by_id, by_name, choice)

    def _by_file_name(self, keys: list[str]) -> tuple[_Reading, list[str]]:
        """The last resort, for a file in which no folder agrees with the images' own."""
        reading = [self._file_names.find(_file(key)) for key in keys]
        note = "The folders in the names differ from the captions', so file names alone are compared."
        return reading, [note] if any(reading) else []

    def _find_id(self, key: str) -> Sequence[int]:
        return self._ids.get(key) or (() if is_photo(key) else self._id_stems.get(_file_stem(key), ()))

    def _conflict(self, keys: list[str], by_id: _Reading, by_name: _Reading, choice: str) -> list[str]:
        """A note about the first key that means one image as an id and another as a name."""
        for key, identified, named in zip(keys, by_id, by_name, strict=True):
            if len(identified) == len(named) == 1 and identified[0] != named[0]:
                one, other = self._images[identified[0]].name, self._images[named[0]].name
                return [f"{_file(key)} means {one} by id, and {other} by name. {choice}"]
        return []

    @functools.cached_property
    def _file_names(self) -> NameIndex:
        return NameIndex(_file(image.name) for image in self._images)


def _fitted(reading: _Reading) -> int:
    """How many different images a reading finds."""
    return len({found[0] for found in reading if len(found) == 1})


def _file(path: str) -> str:
    return posixpath.basename(normalized(path))


def _file_stem(path: str) -> str:
    return stem(posixpath.basename(folded(path)))
