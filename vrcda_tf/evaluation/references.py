"""Reference captions, and which image a result's id means."""

import collections
import dataclasses
import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tfrecords_tools import annotations
from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.annotations.listing import some
from tfrecords_tools.io import files
from tfrecords_tools.io.errors import require
from tfrecords_tools.records import data_folder
from vrcda_tf.evaluation.results import Id

_EXTENSION = re.compile(r"\.(jpe?g|png|webp|gif|bmp|tiff?)$", re.IGNORECASE)
_NUMBERED = re.compile(r"(?:COCO_[a-z]+\d+_)?0*(\d+)")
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


@dataclasses.dataclass(frozen=True)
class References:
    images: Sequence[CaptionedImage]
    notes: Sequence[str] = ()  # What was noticed in reading them.
    reading: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # The `Reading` settings given.

    @classmethod
    def read(cls, paths: Sequence[str], **reading: Any) -> "References":
        """From caption files in any format, with the settings of `Reading`, or from one data folder."""
        require(paths and all(paths), "Give --references a caption file or a data folder.")
        if len(paths) == 1 and files.is_file(os.path.join(paths[0], data_folder.PLAN)):
            return dataclasses.replace(cls.of(data_folder.DataFolder.open(paths[0])), reading=reading)
        found = annotations.read(annotations.Source(tuple(paths), val_fraction=0, test_fraction=0, **reading))
        images = [image for image in (*found.images, *found.left_out) if image.captions]
        return cls(images, found.notes, reading)

    @classmethod
    def of(cls, data: data_folder.DataFolder) -> "References":
        return cls([image for split in data.splits for image in data.images(split)])

    def match(self, captions: Mapping[Id, str], source: str) -> dict[Id, str]:
        """The captions under the references' own ids. An id that means no image stays as it is."""
        matched: dict[Id, str] = {}
        given: dict[Id, Id] = {}
        for name, caption in captions.items():
            found = self._meanings(str(name))
            require(
                len(found) < 2,
                f"In {source}, {name} could be any of {some([image.name for image in found])}. "
                "Name the image as the references do, with its folder.",
            )
            image = found[0].id if found else name
            require(
                image not in given,
                f"{source} has duplicate ids: {given.get(image)} and {name} are the same image. Keep one.",
            )
            matched[image], given[image] = caption, name
        require(
            any(str(image) in self._by_id for image in matched),
            f"No id in {source} has a reference. Its ids are {some([*map(str, captions)])}, and those of the "
            f"references {some([*self._by_id])}. Give the references of the same images.",
        )
        return matched

    def around(self, ids: Iterable[Id]) -> dict[Id, Sequence[str]]:
        """The references of each split that these images are in. Its other images count as missing."""
        splits = self._splits(ids)
        return {image.id: image.captions for image in self.images if image.split in splits}

    def training_captions(self, scored: Iterable[Id] = ()) -> list[str] | None:
        """The train split's captions, unless there is none or its own images are being scored."""
        if "train" in self._splits(scored):
            return None
        return [text for image in self.images if image.split == "train" for text in image.captions] or None

    def _splits(self, ids: Iterable[Id]) -> set[str | None]:
        return {image.split for name in ids for image in self._by_id.get(str(name), ())}

    def _meanings(self, name: str) -> list[CaptionedImage]:
        """The image of that id, or else the images whose paths fit the name best."""
        if name in self._by_id:
            return self._by_id[name]
        fits = [(_fit(name, image.name), image) for image in self._by_stem.get(_stem(name), ())]
        best = max((fit for fit, _ in fits if fit), default=None)
        return [image for fit, image in fits if fit and fit == best]

    @functools.cached_property
    def _by_id(self) -> dict[str, list[CaptionedImage]]:
        return _grouped((str(image.id), image) for image in self.images)

    @functools.cached_property
    def _by_stem(self) -> dict[str, list[CaptionedImage]]:
        return _grouped((_stem(image.name), image) for image in self.images)


def _grouped(keyed: Iterable[tuple[str, CaptionedImage]]) -> dict[str, list[CaptionedImage]]:
    groups = collections.defaultdict(list)
    for key, image in keyed:
        groups[key].append(image)
    return dict(groups)


def _parts(path: str) -> list[str]:
    """A path's file name, then its folders from the inside out."""
    return [part for part in reversed(re.split(r"[/\\]", path.strip())) if part not in ("", ".")] or [""]


def _stem(path: str) -> str:
    """The file name without its extension, or 42 for `COCO_val2014_000000000042.jpg` and `0042.png`."""
    stem = _EXTENSION.sub("", _parts(path)[0])
    return numbered[1] if (numbered := _NUMBERED.fullmatch(stem)) else stem


def _fit(path: str, other: str) -> tuple[int, bool] | None:
    """How many folders two paths share and whether their files' names are equal. None if a folder differs."""
    (file, *folders), (other_file, *other_folders) = _parts(path), _parts(other)
    shared = min(len(folders), len(other_folders))
    return (shared, file == other_file) if folders[:shared] == other_folders[:shared] else None
