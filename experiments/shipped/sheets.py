"""Contact sheets: numbered pictures, each with a few lines of text under it."""

import pathlib
import textwrap
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont, ImageOps


def contact_sheet(
    tiles: Sequence[tuple[pathlib.Path, Sequence[str]]], columns: int, side: int
) -> Image.Image:
    wrapped = [[line for text in texts for line in textwrap.wrap(text, side // 8)] for _, texts in tiles]
    width, height = side + 8, side + 8 + 19 * max(map(len, wrapped))
    sheet = Image.new("RGB", (columns * width, -(-len(tiles) // columns) * height), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    for number, ((path, _), lines) in enumerate(zip(tiles, wrapped, strict=True)):
        left, top = number % columns * width, number // columns * height
        with Image.open(path) as opened:
            opened.draft(None, (side // 2, side // 2))
            picture = ImageOps.contain(ImageOps.exif_transpose(opened).convert("RGBA"), (side, side))
        sheet.paste(picture, (left, top + side - picture.height), picture)
        pen.multiline_text((left, top + side + 1), "\n".join(lines), "black", font)
    return sheet
