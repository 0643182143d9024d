"""Flickr's token file, `name.jpg#0<tab>caption`, and Kaggle's `name.jpg| 0| caption`. Neither uses quoting."""

import io
import itertools
import re

from tfrecords_tools.annotations.listing import CaptionedImage, Listing
from tfrecords_tools.errors import UserError

_TOKEN = re.compile(r'([^\t"]+?)(?:#[a-z]+)?#\d+(?:\s|$)(.*)')
_KAGGLE = re.compile(r"([^|]+)\| *\d+(?: *\|| |$)(.*)")  # One row of the real file lacks its second bar.
_KAGGLE_HEADER = re.compile(r"image_name *\| *comment_number *\| *comment", re.IGNORECASE)
_RESAVED = re.compile(r'"(?:[^"]*+"")++[^"]*+"|"[^" ][^"]*,[^"]*"')  # A spreadsheet put it in quotes.


def recognises(text: str) -> bool:
    lines = [line for _, line in itertools.islice(_lines(text[:50_000]), 200)]
    tokens = sum(bool(match and "\t" not in match[2].strip()) for match in map(_TOKEN.fullmatch, lines))
    return 2 * tokens > len(lines) or any(map(_KAGGLE_HEADER.fullmatch, lines))


def read(path: str, text: str) -> Listing:
    lines = _lines(text)
    kaggle = any(_KAGGLE_HEADER.fullmatch(line) for _, line in lines[:200])
    pattern, example = (_KAGGLE, "a.jpg| 0| A dog.") if kaggle else (_TOKEN, "a.jpg#0, a tab, the caption")
    images = []
    for number, line in lines:
        if match := pattern.fullmatch(line):
            name, caption = match[1].strip(), match[2].strip()
            caption = caption[1:-1].replace('""', '"') if _RESAVED.fullmatch(caption) else caption
            images.append(CaptionedImage(name, name, None, (caption,)))
        elif images or ".jpg" in line:  # Anything else above the first caption is a title.
            raise UserError(f"{path}, line {number} is not like the others ({example}). Mend or remove it.")
    return Listing("Kaggle's Flickr30k results.csv" if kaggle else "Flickr token file", images)


def _lines(text: str) -> list[tuple[int, str]]:
    lines = enumerate(io.StringIO(text, newline=None), start=1)
    return [(number, line.strip()) for number, line in lines if line.strip()]
