"""Which image a feature file means by an id or a name."""

import collections
import posixpath
from collections.abc import Callable, Iterable

from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.annotations.photo_folder import bare, folded
from tfrecords_tools.io.photos import is_photo


class Matcher:
    """Finds an image by its id, or else by the end of its name."""

    def __init__(self, images: Iterable[CaptionedImage], report: Callable[[str], None]) -> None:
        self._report = report
        self._warned = False
        self._by_id: dict[str, CaptionedImage] = {}
        self._by_name = collections.defaultdict(list)
        for image in images:
            if image.id != image.name:
                self._by_id[_parts(str(image.id))[-1]] = image
            self._by_name[_parts(image.name)[-1]].append(image)

    def find(self, key: str) -> CaptionedImage | None:
        parts = _parts(key)
        named = self._by_name.get(parts[-1], [])
        if len(named) > 1:  # Namesakes are told apart by their folders, and then by their whole names.
            named = [image for image in named if (own := _parts(image.name)) == parts[-len(own) :]] or named
        if len(named) > 1:
            named = [image for image in named if f"/{key}".endswith(f"/{image.name}")] or named
        numbered = None if is_photo(key) and named else self._by_id.get(parts[-1])
        if numbered and named and numbered not in named and not self._warned:
            self._warned = True
            self._report(
                f"Features called {parts[-1]} could be of {numbered.name}, by its id, or of {named[0].name}. "
                "Ids are used. If names are meant, keep the photos' extensions in them, as in 7.jpg.npz."
            )
        if not numbered and len(named) > 1:
            self._report(f"{key} may be {named[0].name} or {named[1].name}, so it is not used.")
            return None
        return numbered or next(iter(named), None)


def _parts(name: str) -> list[str]:
    *folders, last = posixpath.normpath(folded(name)).split("/")
    return [*folders, bare(last)]
