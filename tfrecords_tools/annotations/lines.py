"""Formats with a name and a caption on each line, and no quoting.

They are Flickr's token file, `name.jpg#0<tab>caption`, Kaggle's `name.jpg| 0| caption`, and `name caption`.
"""

import dataclasses
import io
import re

from tfrecords_tools.annotations.listing import CaptionedImage, Listing, identifier, skipped
from tfrecords_tools.annotations.source import Source
from tfrecords_tools.io.names import PHOTO_SUFFIXES

# A caption that a spreadsheet put in quotes.
_RESAVED = re.compile(r'"(?:[^"]*+"")++[^"]*+"|"[^" ][^",\t]*+[,\t][^"]*+"')
_EXTENSION = rf"(?i:{'|'.join(map(re.escape, PHOTO_SUFFIXES))})"
_PHOTO = re.compile(rf"\S{_EXTENSION}\b")
_AFTER_SPACES = r"(?::?[ \xa0\u3000]++(?:- ++)?(?![,;|\t])|$)(.*)"


@dataclasses.dataclass(frozen=True)
class Form:
    format: str
    line: re.Pattern[str]  # Its groups are the name and the caption.
    separator: str
    example: str

    def fits(self, line: str) -> bool:
        """Whether a line has this form, with a caption and no further column."""
        match = self.line.fullmatch(line)
        return bool(match and match[2].strip() and self.separator not in match[2].strip())

    def read(self, path: str, text: str) -> Listing:
        images, bad_rows = [], []
        for number, line in _lines(text):
            if match := self.line.fullmatch(line):
                name, caption = match[1].strip(), match[2].strip()
                caption = caption[1:-1].replace('""', '"') if _RESAVED.fullmatch(caption) else caption
                image_id = identifier(name) if self is _SPACED_STEMS else name
                images.append(CaptionedImage(name, image_id, None, (caption.strip(),)))
            elif images or _PHOTO.search(line):  # Anything else above the first caption is a title or header.
                bad_rows.append(
                    f"{path}, line {number} is not like the others ({self.example}). Fix this line."
                )
        return Listing(self.format, images, skipped(bad_rows, len(images)))


_FLICKR = [
    Form(
        "Flickr token file",
        re.compile(r'([^\t"]{1,300}?\.\w{3,4}(?:\.\d)?|[^\s",;|]{1,300}?)(?:#[a-z]+)?#\d+(?:\s|$)(.*)'),
        "\t",
        "a.jpg#0, a tab, the caption",
    ),
    Form(
        "Kaggle's Flickr30k results.csv",
        re.compile(r"([^|]{1,300}\.\w{3,4}) *\| *\d(?: *\|| |$)(.*)"),  # One real row lacks its second bar.
        "|",
        "a.jpg| 0| A dog.",
    ),
]
_SPACED = Form(
    "a name, spaces and a caption",
    re.compile(rf'([^\t",;|]{{1,300}}?{_EXTENSION}){_AFTER_SPACES}'),
    "\t",
    "a.jpg A dog.",
)
_SPACED_STEMS = Form(  # A name with no extension is told from a word by a digit.
    _SPACED.format,
    re.compile(rf'(?=[^\s\d]{{0,300}}\d)([^\s",;|:]{{1,300}}){_AFTER_SPACES}'),
    "\t",
    "123 A dog.",
)


def recognise(text: str, source: Source) -> Form | None:
    """The form that half of the first lines have, or more."""
    lines = [line for _, line in _lines(text[:50_000])[:200]]
    forms = list(_FLICKR)
    if not source.image_column and not source.caption_columns:
        forms.append(_SPACED)
        is_table = any(all(separator in line for line in lines[1:] or lines) for separator in ",;|")
        if not is_table and not any(map(_PHOTO.search, lines)):
            forms.append(_SPACED_STEMS)
    return next((form for form in forms if 2 * sum(map(form.fits, lines)) >= len(lines) > 0), None)


def _lines(text: str) -> list[tuple[int, str]]:
    """The numbered lines that hold more than separators."""
    lines = enumerate(map(str.strip, io.StringIO(text, newline=None)), start=1)
    return [(number, line) for number, line in lines if line.strip("|,; \t")]
