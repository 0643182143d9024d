"""The images that a job captions: photos, or imported features."""

import dataclasses
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from tfrecords_tools.io import files, photos
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.matching import Matcher
from tfrecords_tools.io.names import some
from tfrecords_tools.io.paths import expand
from tfrecords_tools.io.terminal import log
from vrcda_tf.inference import servable
from vrcda_tf.inference.caption import Ranked
from vrcda_tf.inference.model import Model

if TYPE_CHECKING:
    from tfrecords_tools.annotations import CaptionedImage


@dataclasses.dataclass(frozen=True)
class Image:
    name: str  # A photo's path, or the name that the annotations give to features.
    id: int | str | None = None  # Its id in the annotations, if there are any.


class Photos:
    """Photos and folders of them. Given a list of images, only the listed ones, with their ids."""

    def __init__(self, paths: Sequence[str], listed: "Sequence[CaptionedImage] | None") -> None:
        found = photos.find(paths)
        self.images = [Image(path) for path in found] if listed is None else _with_ids(found, listed)
        self._never_there = {path for path in map(expand, paths) if not files.exists(path)}

    def caption(self, model: Model, images: Sequence[Image]) -> Iterator[tuple[Image, Ranked | UserError]]:
        """Captions some of `images`. `Features` gives them in the order of its files."""
        return zip(images, model.ranked(image.name for image in images), strict=True)

    def key(self, image: Image) -> str:
        """Identifies an image's content, so that a resumed job knows whether its caption still holds."""
        path = image.name if files.is_remote(image.name) else os.path.abspath(image.name)
        return f"{path} {files.size(path)} {files.modified(path)}" if files.exists(path) else path

    def has_vanished(self, image: Image) -> bool:
        """Whether an image that was there at the start is gone, as when a drive is unplugged."""
        is_broken_link = os.path.islink(image.name)
        return not (image.name in self._never_there or is_broken_link or files.exists(image.name))

    def probe(self, model: Model) -> Ranked | UserError:
        """Captions one fixed input, by which a resumed job knows whether the model is the same."""
        return next(model.ranked([servable.example_photo()]))


class Features:
    """The listed images' features, from any of the files that `vrcda prepare --features` reads."""

    def __init__(self, path: str, listed: "Sequence[CaptionedImage]") -> None:
        self._path, self._listed = path, listed
        self.images = [Image(image.name, image.id) for image in listed]
        first = next(self._stream(), None)
        if first is None:
            raise UserError(f"{path} holds no features of the listed images.")
        self._first = first[1]

    def caption(self, model: Model, images: Sequence[Image]) -> Iterator[tuple[Image, Ranked | UserError]]:
        wanted = set(images)
        named, read = itertools.tee(entry for entry in self._stream() if entry[0] in wanted)
        captions = model.ranked_features(regions for _, regions in read)
        return zip((image for image, _ in named), captions, strict=True)

    def key(self, image: Image) -> str:
        return f"{self._path} {image.id} {image.name}"

    def has_vanished(self, image: Image) -> bool:
        return False

    def probe(self, model: Model) -> Ranked | UserError:
        return next(model.ranked_features([self._first]))

    def _stream(self) -> Iterator[tuple[Image, object]]:
        from tfrecords_tools import features

        # Always for the whole list: with a part of it, the same keys might be read in another way.
        for image, regions, _ in features.stream(self._path, self._listed):
            yield Image(image.name, image.id), regions


def _with_ids(paths: Sequence[str], listed: "Sequence[CaptionedImage]") -> list[Image]:
    paths = list(dict.fromkeys(paths))
    for path in paths:
        require(files.exists(path), f"{path} does not exist.")
    match = Matcher(listed).match(paths)
    for path, candidates in match.ambiguous.items():
        raise UserError(
            f"{path} may be {candidates[0].name} or {candidates[1].name} in --annotations. "
            "Keep the photos in the folders that it names."
        )
    path_of: dict[CaptionedImage, str] = {}
    for path, image in zip(paths, match.images, strict=True):
        if image and path_of.setdefault(image, path) != path:
            raise UserError(f"{path_of[image]} and {path} are both {image.name} in --annotations. Give one.")
    require(
        path_of,
        f"--annotations lists none of these photos. Its images: {some([image.name for image in listed])}. "
        f"The photos: {some(paths)}.",
    )
    for note in match.notes:
        log.info(note)
    if unlisted := [path for path, image in zip(paths, match.images, strict=True) if not image]:
        log.info(f"Photos that --annotations does not list, passed over: {some(unlisted)}.")
    if absent := [image.name for image in listed if image not in path_of]:
        log.info(f"Images in --annotations with no photo, and so no caption: {some(absent)}.")
    return [Image(path, image.id) for image, path in path_of.items()]
