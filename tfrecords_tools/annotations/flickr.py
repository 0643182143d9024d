"""Flickr's token file: `name.jpg#0`, a tab, the caption."""

import re

from tfrecords_tools.annotations.listing import CaptionedImage, Listing


def read(text: str) -> Listing:
    rows = re.findall(r"^(.+?)#\d+\t([^\r\n]*)", text, re.MULTILINE)
    return Listing("Flickr token file", [CaptionedImage(name, name, None, (text,)) for name, text in rows])
