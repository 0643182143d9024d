"""Flickr's token file, `name.jpg#0<tab>caption`, and Kaggle's `name.jpg| 0| caption`. Neither has quoting."""

import dataclasses
import io
import re

from tfrecords_tools.annotations.listing import CaptionedImage, Listing
from tfrecords_tools.io.errors import UserError

_RESAVED = re.compile(r'"(?:[^"]*+"")++[^"]*+"|"[^" ][^",]*+,[^"]*+"')  # A spreadsheet put it in quotes.


@dataclasses.dataclass(frozen=True)
class Form:
    format: str
    line: re.Pattern[str]  # Its groups are the name and the caption.
    separator: str
    example: str

    def fits(self, line: str) -> bool:
        """Whether a line has this form, with no further column."""
        match = self.line.fullmatch(line)
        return bool(match and self.separator not in match[2].strip())

    def read(self, path: str, text: str) -> Listing:
        images = []
        for number, line in _lines(text):
            if match := self.line.fullmatch(line):
                name, caption = match[1].strip(), match[2].strip()
                caption = caption[1:-1].replace('""', '"') if _RESAVED.fullmatch(caption) else caption
                images.append(CaptionedImage(name, name, None, (caption.strip(),)))
            elif images or ".jpg" in line:  # Anything else above the first caption is a title or a header.
                raise UserError(f"{path}, line {number} is not like the others ({self.example}). Mend it.")
        return Listing(self.format, images)


_FORMS = [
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


def recognise(text: str) -> Form | None:
    """The form that half of the first lines have, or more."""
    lines = [line for _, line in _lines(text[:50_000])[:200]]
    return next((form for form in _FORMS if 2 * sum(map(form.fits, lines)) >= len(lines) > 0), None)


def _lines(text: str) -> list[tuple[int, str]]:
    """The numbered lines that hold more than separators."""
    lines = enumerate(map(str.strip, io.StringIO(text, newline=None)), start=1)
    return [(number, line) for number, line in lines if line.strip("|,; \t")]
