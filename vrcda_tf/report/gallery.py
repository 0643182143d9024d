"""Which photos a report shows, and what goes with each."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfrecords_tools.annotations import CaptionedImage
from vrcda_tf.inference.display import thumbnails
from vrcda_tf.report.photo_source import PhotoSource

CARD_BYTES = 48_000  # So that 200 cards and the rest of the page stay under 10 MB.
_MARKUP_BYTES = 1_000


@dataclasses.dataclass(frozen=True)
class Card:
    image: CaptionedImage
    explanations: list[dict[str, Any]]  # One a run.
    ciders: list[float]  # Likewise.

    def thumbnail(self, source: PhotoSource) -> str | None:
        """The photo, in the room that the card's words and numbers leave."""
        rest = json.dumps([self.image.name, self.image.captions, self.explanations], separators=(",", ":"))
        room = CARD_BYTES - _MARKUP_BYTES - len(rest)
        return source.thumbnail(self.image.name, min(room, thumbnails.MAX_LENGTH))


def choose(cards: Sequence[Card], count: int) -> list[Card]:
    """Cards at evenly spaced ranks of the runs' mean CIDEr, from the very best to the very worst."""
    ranked = sorted(cards, key=lambda card: -sum(card.ciders))
    ranks = np.linspace(0, len(ranked) - 1, min(count, len(ranked)))
    return [ranked[round(rank)] for rank in ranks]
