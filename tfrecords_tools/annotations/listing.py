"""What every reader returns."""

import dataclasses
from collections.abc import Callable, Sequence


@dataclasses.dataclass(frozen=True)
class CaptionedImage:
    name: str  # The photo's path under --images, as the annotations give it.
    id: int | str  # What results files call it: its number in the data set, or else its name.
    split: str | None  # "train", "val" or "test".
    captions: tuple[str, ...]  # As typed.


@dataclasses.dataclass(frozen=True)
class Listing:
    """One file's images as it lists them: an image may come several times, and its split may be None."""

    format: str
    images: list[CaptionedImage]
    notes: Sequence[str] = ()
    embedded: Callable[[str], bytes] | None = None  # From a name to its photo, if the data holds the photos.


def some(names: Sequence[str]) -> str:
    """A count with the first few names, for a message."""
    return f"{len(names):,} ({', '.join(names[:3])}{', ...' if len(names) > 3 else ''})"
