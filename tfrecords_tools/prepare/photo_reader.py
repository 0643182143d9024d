"""Reads the photos that the annotations name, and says why one cannot be used."""

import collections
import concurrent.futures
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from tfrecords_tools.annotations import Annotations, CaptionedImage
from tfrecords_tools.io import photos, process
from tfrecords_tools.io.errors import UserError
from tfrecords_tools.io.storage import short_digest

UNREADABLE = (UserError, OSError)

Result = TypeVar("Result")


@dataclasses.dataclass(frozen=True)
class PhotoReader:
    annotations: Annotations
    images_dir: str | None

    def read(self, image: CaptionedImage) -> bytes:
        """The photo's file. Raises one of `UNREADABLE` if there is none."""
        return self.annotations.photo(image, self.images_dir)

    def digest(self, image: CaptionedImage) -> str | None:
        """The digest of the photo's file, or None if there is none."""
        try:
            return short_digest(self.read(image))
        except UNREADABLE:
            return None

    def problem(self, image: CaptionedImage) -> str:
        """Why a photo is skipped, or "" if it is sound."""
        try:
            photos.validate_and_convert(self.read(image))
        except UNREADABLE as error:
            return skip_message(image, error)
        return ""


def skip_message(image: CaptionedImage, error: Exception) -> str:
    return f"Skipped {image.name}: {error}"


def map_ahead(
    function: Callable[[CaptionedImage], Result], images: Iterable[CaptionedImage], ahead: int
) -> Iterator[Result]:
    """`map` on threads, with at most `ahead` results waiting."""
    with concurrent.futures.ThreadPoolExecutor(process.decoding_threads()) as pool:
        futures = (pool.submit(function, image) for image in images)
        started = collections.deque(itertools.islice(futures, ahead))
        while started:
            yield started.popleft().result()
            started.extend(itertools.islice(futures, 1))
