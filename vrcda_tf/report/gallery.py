"""Which photos a report shows, where they come from, and what goes with each."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.annotations.photo_folder import PhotoFolder
from tfrecords_tools.io import files, paths
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.names import some
from vrcda_tf.inference.display import pages

_REMEDY = "To show them, give --images the folder of the photos."
CARD_BYTES = 48_000  # So that 200 cards and the rest of the page stay under 10 MB.
_MARKUP_BYTES = 1_000


class PhotoSource:
    """A folder that the user names must hold some of the photos. Without one, a report does without them."""

    def __init__(self, names: Sequence[str], given: str | None, recorded: str | None) -> None:
        """`recorded` is where `prepare` found the photos, or None if it imported features."""
        path = paths.expand(given) if given else recorded
        self._folder = PhotoFolder(path) if path and (given or files.is_folder(path)) else None
        self._problems: dict[str, str] = {}
        self._why_none = ""
        if any(map(self._holds, names)):
            return
        require(
            not given, f"{path} holds none of the photos, such as {names[0]}. Give --images their folder."
        )
        self._folder = None
        self._why_none = (
            f"The photos are not in {path}, the folder that the data was prepared from. {_REMEDY}"
            if path
            else f"The data was prepared from imported features, so its photos are unknown. {_REMEDY}"
        )

    def thumbnail(self, name: str, max_length: int) -> str | None:
        if not self._folder:
            return None
        try:
            return pages.data_url(files.read_bytes(self._folder.locate(name)), max_length)
        except (UserError, OSError) as error:
            self._problems[name] = str(error)
            return None

    @property
    def has_photos(self) -> bool:
        return self._folder is not None

    @property
    def warning(self) -> str:
        """Why there are no photos, or which thumbnails could not be made so far. Empty if all is well."""
        if not self._problems:
            return self._why_none
        return (
            f"Photos that cannot be shown: {some([*self._problems])}. {next(iter(self._problems.values()))}"
        )

    def _holds(self, name: str) -> bool:
        try:
            return bool(self._folder and self._folder.locate(name))
        except UserError:
            return False


@dataclasses.dataclass(frozen=True)
class Card:
    image: CaptionedImage
    explanations: list[dict[str, Any]]  # One a run.
    ciders: list[float]  # Likewise.

    def thumbnail(self, source: PhotoSource) -> str | None:
        """The photo, in the room that the card's words and numbers leave."""
        rest = json.dumps([self.image.name, self.image.captions, self.explanations], separators=(",", ":"))
        room = CARD_BYTES - _MARKUP_BYTES - len(rest)
        return source.thumbnail(self.image.name, min(room, pages.MAX_LENGTH))


def choose(cards: Sequence[Card], count: int) -> list[Card]:
    """Cards at evenly spaced ranks of the runs' mean CIDEr, from the very best to the very worst."""
    ranked = sorted(cards, key=lambda card: -sum(card.ciders))
    ranks = np.linspace(0, len(ranked) - 1, min(count, len(ranked)))
    return [ranked[round(rank)] for rank in ranks]
