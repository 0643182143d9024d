"""What every reader returns."""

import dataclasses
import re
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


def identifier(value: object) -> int | str:
    """An id that is the same whether it was saved as 12, 12.0 or "12". One such as "007" stays text."""
    text = str(value).strip()
    whole = re.fullmatch(r"(0|[1-9][0-9]{0,17})(?:\.0)?", text)
    return int(whole[1]) if whole else text


def texts(value: object) -> tuple[str, ...]:
    """The captions in a JSON value: text, a number, an object that holds the text, or a list of these."""
    if isinstance(value, str):  # A caption that was cut to length may end in half an emoji.
        return (
            value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16", "replace"),
        )
    if isinstance(value, list):
        return tuple(text for item in value for text in texts(item))
    if isinstance(value, dict):
        held = next((value[key] for key in ("raw", "caption", "text") if key in value), None)
        return texts(" ".join(texts(value.get("tokens"))) if held is None else held)
    return () if value is None else (str(value),)


def some(names: Sequence[str]) -> str:
    """A count with the first few names, for a message."""
    return f"{len(names):,} ({', '.join(names[:3])}{', ...' if len(names) > 3 else ''})"
