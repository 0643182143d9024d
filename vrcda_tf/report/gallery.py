"""Which photos a report shows, where they come from, and what goes with each."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.annotations.photo_folder import PhotoFolder
from tfrecords_tools.io import files, paths
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.names import some
from tfrecords_tools.io.storage import short_digest
from tfrecords_tools.io.terminal import log
from vrcda_tf.inference.display import pages

_UNREADABLE = "Photos that cannot be shown"
_DIFFERENT = "Photos that are not shown, since the file of that name is not the one that was captioned"
_MOVED = "The photos are no longer in the folder that the data was prepared from."
_IMPORTED = "The data was prepared from imported features, so its photos are unknown."
_REMEDY = "To show them, give --images the folder of the original photos."
CARD_BYTES = 48_000  # So that 200 cards and the rest of the page stay under 10 MB.
_MARKUP_BYTES = 1_000


class PhotoSource:
    """A folder that the user names must hold some of the photos. Without one, a report does without them."""

    def __init__(self, digests: Mapping[str, str | None], given: str | None, recorded: str | None) -> None:
        """Finds the folder.

        Args:
            digests: By each photo's name, the digest that `prepare` stored of it, if any.
            given: The folder that the user names.
            recorded: Where `prepare` found the photos, or None if it imported features.
        """
        path = paths.expand(given) if given else recorded
        self._digests = digests
        self._folder = PhotoFolder(path) if path and (given or files.is_folder(path)) else None
        self._left_out: dict[str, list[str]] = {_UNREADABLE: [], _DIFFERENT: []}
        self._why_none: list[str] = []
        if any(map(self._holds, digests)):
            return
        require(
            not given, f"{path} holds none of the photos, such as {min(digests)}. Give --images their folder."
        )
        self._folder, self._why_none = None, [_MOVED if path else _IMPORTED]
        if path:
            log.info(f"The photos are not in {path}.")

    def thumbnail(self, name: str, max_length: int) -> str | None:
        """None unless the folder holds the very photo that was captioned."""
        if not self._folder:
            return None
        try:
            photo = files.read_bytes(self._folder.locate(name))
            if self._digests[name] in (None, short_digest(photo)):
                return pages.data_url(photo, max_length)
            self._left_out[_DIFFERENT].append(name)
        except (UserError, OSError) as error:
            if not self._left_out[_UNREADABLE]:
                log.info(f"A photo cannot be shown: {error}")
            self._left_out[_UNREADABLE].append(name)
        return None

    @property
    def warning(self) -> str:
        """Why there are no photos, or which were left out so far. Empty if all is well."""
        reasons = [
            f"{why}: {some(names)}." for why, names in self._left_out.items() if names
        ] + self._why_none
        return " ".join([*reasons, _REMEDY]) if reasons else ""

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
