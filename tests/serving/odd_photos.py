"""One picture as people bring it, and files that are no photo."""

import io

import numpy as np
from PIL import ExifTags, Image

from tests.encoders.picture import draw, saved
from tests.test_photos import png

_RGB = draw(48)
_GREY = _RGB.convert("L")
_EXIF = Image.Exif()
_EXIF[ExifTags.Base.Orientation] = 6
_JPEG = saved(_RGB, "JPEG")

# By file name: the bytes, and a plain PNG of exactly the pixels that they show.
GOOD = {
    "lossless.webp": (saved(_RGB, "WEBP", lossless=True), saved(_RGB)),
    "palette.gif": (saved(_RGB.quantize(), "GIF"), saved(_RGB)),
    "SHOUTING.BMP": (saved(_RGB, "BMP"), saved(_RGB)),
    "cmyk.tiff": (saved(_RGB.convert("CMYK"), "TIFF"), saved(_RGB)),
    "a png 照片.jpg": (saved(_RGB.convert("RGBA")), saved(_RGB)),
    "turned.png": (saved(_RGB.transpose(Image.ROTATE_90), exif=_EXIF), saved(_RGB)),
    "deep grey.png": (saved(Image.fromarray(np.asarray(_GREY, np.uint16) * 257)), saved(_GREY)),
    "clear.png": (saved(Image.new("RGBA", (9, 9))), saved(Image.new("RGB", (9, 9), "white"))),
    "plain.jpeg": (_JPEG, saved(Image.open(io.BytesIO(_JPEG)))),
}
# The bytes, and a word of the reason.
BAD = {
    "empty.jpg": (b"", "empty"),
    "text.png": (b"<html>Not found</html>", "not a JPEG"),
    "cut.jpg": (_JPEG[:-100], "cut off"),
    "huge.png": (png(9000, 9000, 8, 2, []), "80 megapixels"),
}
