"""What every reader returns."""

import dataclasses
import re
from collections.abc import Sequence

from tfrecords_tools.annotations import embedded
from tfrecords_tools.io.errors import UserError

FLAGS = ("is_rejected", "is_precanned")  # VizWiz marks spam so, and a stock sentence for unusable photos.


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
    photos: Sequence[embedded.Photo] = ()  # One for each of `images`, if the file holds the photos.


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
    return () if value is None or value != value else (str(value),)  # pandas marks a gap with NaN.


def tolerates(bad_rows: int, others: int) -> bool:
    """Whether stray lines are few enough to skip. With more, the whole file is probably misread."""
    return not bad_rows or (others >= 5 and bad_rows <= max(1, others // 100))


def skipped(bad_rows: Sequence[str], others: int) -> list[str]:
    """Notes on the lines that could not be read.

    Args:
        bad_rows: What is wrong with each, with its place.
        others: The number of lines that were read.

    Raises:
        UserError: There are too many to skip.
    """
    if not tolerates(len(bad_rows), others):
        raise UserError(
            bad_rows[0] + (f" {len(bad_rows):,} lines cannot be read." if len(bad_rows) > 1 else "")
        )
    more = [f"Skipped {len(bad_rows) - 5:,} more such lines."] if len(bad_rows) > 5 else []
    return [*(f"Skipped: {stray}" for stray in bad_rows[:5]), *more]


def flagged_note(count: int) -> list[str]:
    return [f"Captions marked {' or '.join(FLAGS)}, left out: {count:,}."] if count else []
