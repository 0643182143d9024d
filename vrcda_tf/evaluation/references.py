"""Reference captions, and which of their images a system's captions are for."""

import dataclasses
import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tfrecords_tools import annotations
from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.io import files
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.matching import Matcher
from tfrecords_tools.io.names import some
from tfrecords_tools.io.paths import Path, split
from tfrecords_tools.io.settings import converted
from tfrecords_tools.records import data_folder
from vrcda_tf.evaluation.results import Entry, Id, as_id

# A system's captions: the entries of a results file, or a mapping from ids or file names.
Captions = Sequence[Entry] | Mapping[Id, str]

_NOT_READING = ("annotations", "restval", "val_fraction", "test_fraction", "split_seed")

# The settings of a `Source` that say how its files are read, such as their encoding and columns.
Reading = dataclasses.make_dataclass(
    "Reading",
    [
        (f.name, f.type, f.default)
        for f in dataclasses.fields(annotations.Source)
        if f.name not in _NOT_READING
    ],
    frozen=True,
)


def is_data_folder(paths: Sequence[str]) -> bool:
    """Whether references are given as one prepared data folder."""
    return len(paths) == 1 and files.is_file(os.path.join(paths[0], data_folder.PLAN))


@dataclasses.dataclass(frozen=True)
class References:
    images: Sequence[CaptionedImage]
    reading: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # The `Reading` settings given.

    @classmethod
    def read(cls, paths: Path | Sequence[Path], **reading: Any) -> "References":
        """From caption files in any format, with the settings of `Reading`, or from one data folder."""
        given = split(paths)
        require(given, "Give --references a caption file or a data folder.")
        if is_data_folder(given):
            return dataclasses.replace(cls.of(data_folder.DataFolder.open(given[0])), reading=reading)
        found = annotations.read(annotations.Source(tuple(given), val_fraction=0, test_fraction=0, **reading))
        return cls([image for image in found.listed if image.captions], reading)

    @classmethod
    def of(cls, data: data_folder.DataFolder) -> "References":
        return cls([image for split in data.splits for image in data.images(split)])

    @classmethod
    def from_mapping(cls, references: Mapping[Any, Sequence[str]]) -> "References":
        """From a Python program's `{id or photo: [reference, ...]}`."""
        images = [
            CaptionedImage(str(key), as_id(key), "test", converted("references", texts, tuple[str, ...]))
            for key, texts in references.items()
        ]
        return cls([image for image in images if image.captions])

    def match(self, captions: Captions, source: str, notes: list[str] | None = None) -> dict[Id, str]:
        """Finds the image of each caption.

        Args:
            captions: One system's captions. A mapping whose keys are all ids of these images is taken as is.
            source: The system's name, for messages.
            notes: A list to which a note is added if the keys could be read in another way.

        Returns:
            The captions under the references' own ids. One that is for no image keeps its own key.
        """
        if isinstance(captions, Mapping):
            if captions and all(key in self._splits for key in captions):
                return dict(captions)
            captions = [Entry(key, caption) for key, caption in captions.items()]
        match = self._matcher.match([entry.key for entry in captions], [entry.file for entry in captions])
        for name, images in match.ambiguous.items():
            raise UserError(
                f"In {source}, {name} could be {' or '.join(image.name for image in images)}. "
                "Name the image as the references do, with its folder."
            )
        require(
            any(match.images),
            f"No id in {source} has a reference. Its ids are {some([str(e.key) for e in captions])}, and "
            f"those of the references {some([*map(str, self._splits)])}. "
            "Give the references of the same images.",
        )
        if notes is not None:
            notes += match.notes
        matched: dict[Id, Entry] = {}
        for entry, image in zip(captions, match.images, strict=True):
            key = image.id if image else self._unknown(entry)
            require(
                key not in matched,
                f"{source} has duplicate ids: {matched.get(key, entry).key} and {entry.key} are the same "
                "image. Keep one.",
            )
            matched[key] = entry
        return {key: entry.caption for key, entry in matched.items()}

    def for_splits_of(self, ids: Iterable[Id]) -> dict[Id, Sequence[str]]:
        """The references of each split that these images are in. Its other images count as missing."""
        splits = self._splits_of(ids)
        return {image.id: image.captions for image in self.images if image.split in splits}

    def training_captions(self, scored: Iterable[Id] = ()) -> list[str] | None:
        """The train split's captions, unless there is none or its own images are being scored."""
        if "train" in self._splits_of(scored):
            return None
        return [text for image in self.images if image.split == "train" for text in image.captions] or None

    def _unknown(self, entry: Entry) -> Id:
        """A key for an entry that is of no image. It must not be an id by accident."""
        key = entry.file or entry.key
        return f"{key} as a name" if key in self._splits else key

    def _splits_of(self, ids: Iterable[Id]) -> set[str | None]:
        return {self._splits[image] for image in ids if image in self._splits}

    @functools.cached_property
    def _splits(self) -> dict[Id, str | None]:
        return {image.id: image.split for image in self.images}

    @functools.cached_property
    def _matcher(self) -> Matcher[CaptionedImage]:
        return Matcher(self.images)
