"""JPEG and PNG files as cameras and drawing programs write them, each with the pixels that it shows."""

import io
import struct

import numpy as np
from PIL import Image, ImageDraw, PngImagePlugin

from tests.encoders.picture import draw, saved

SCENE = draw().resize((48, 32))
GREY = np.asarray(SCENE.convert("L"))
# What shows a stored picture upright, from the EXIF standard's table.
UPRIGHT = {
    1: lambda x: x,
    2: np.fliplr,
    3: lambda x: np.rot90(x, 2),
    4: np.flipud,
    5: lambda x: x.swapaxes(0, 1),
    6: lambda x: np.rot90(x, -1),
    7: lambda x: np.rot90(x, 2).swapaxes(0, 1),
    8: np.rot90,
}


def exif(orientation, order, kind=3):
    """A block whose orientation follows another tag, and whose thumbnail has an orientation of its own."""

    def directory(value, following):
        width = struct.pack(f"{order}HHII", 0x100, 4, 1, 48)
        turn = struct.pack(f"{order}HHI{'H2x' if kind == 3 else 'I'}", 0x112, kind, 1, value)
        return struct.pack(f"{order}H", 2) + width + turn + struct.pack(f"{order}I", following)

    header = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI2x", 42, 10)
    return b"Exif\0\0" + header + directory(orientation, 40) + directory(3, 0)


def turned(orientation, kind="JPEG", **options):
    data = saved(SCENE, kind, **options)
    return data, UPRIGHT[orientation](np.asarray(Image.open(io.BytesIO(data))))


def before_exif(extra):
    data, shown = turned(6, exif=exif(6, "<"))
    return data.replace(b"\xff\xe1", extra + b"\xff\xe1", 1), shown


def logo(*colours, background=0, mode="RGBA"):
    """Bars of some colours on transparent pixels that hide the first, and the same on a grey level."""
    clear, opaque = (
        Image.new("RGBA", (48, 32), (*colours[0], 0)),
        Image.new("RGB", (48, 32), (background,) * 3),
    )
    for image in clear, opaque:
        for number, colour in enumerate(colours):
            ImageDraw.Draw(image).rectangle([4 + 12 * number, 6, 12 + 12 * number, 20], colour)
    return saved(clear.convert(mode)), np.asarray(opaque)


def keyed(mode, clear, **options):
    """A white shape whose other pixels have the one value that is marked as transparent."""
    shape = np.median(GREY) < GREY
    image = Image.new(mode, SCENE.size, clear)
    if mode == "P":
        image.putpalette([*RED, *WHITE])
    image.paste(1 if mode == "P" else "white", mask=Image.fromarray(shape))
    return saved(image, transparency=clear, **options), np.uint8(shape) * 255


def deep(bits):
    levels = np.round(GREY * ((2**bits - 1) / 255)).astype(np.uint16)
    return saved(Image.fromarray(levels)), np.uint8(np.round(levels * (255 / (2**bits - 1))))


def faded():
    alpha = np.tile(np.linspace(0, 255, 48).astype(np.uint8), (32, 1))
    data = saved(Image.fromarray(np.dstack([np.full((32, 48, 3), 60, np.uint8), alpha])))
    return data, np.uint8(np.round(255 - 195 * (alpha / 255)))


WHITE, BLACK, RED = (255, 255, 255), (0, 0, 0), (200, 0, 0)
_XMP = '<x:xmpmeta><rdf:Description dc:title="café" tiff:Orientation="8"/></x:xmpmeta>'
_PNG_XMP = PngImagePlugin.PngInfo()
_PNG_XMP.add_itxt("XML:com.adobe.xmp", _XMP)
_THUMBNAIL = turned(3, exif=exif(3, ">"))[0]

RAW = {
    **{f"{n} {order}": turned(n, exif=exif(n, order)) for n in UPRIGHT for order in "<>"},
    **{f"PNG {n}": turned(n, "PNG", exif=exif(n, ">")) for n in (3, 6)},
    **{f"long {order}": turned(6, exif=exif(6, order, kind=4)) for order in "<>"},
    **{f"invalid {n}": turned(1, exif=exif(n, "<")) for n in (0, 9)},
    "progressive": turned(8, exif=exif(8, ">"), progressive=True),
    "cut EXIF": (saved(SCENE, "JPEG", exif=exif(6, "<")[:34]), turned(1)[1]),
    "fill bytes": before_exif(b"\xff\xff\xff"),
    "a thumbnail first": before_exif(b"\xff\xed" + struct.pack(">H", len(_THUMBNAIL) + 2) + _THUMBNAIL),
    "a turned trailer": (turned(1)[0] + _THUMBNAIL, turned(1)[1]),
    "XMP": turned(8, xmp=_XMP.encode()),
    "XMP in a PNG": turned(8, "PNG", pnginfo=_PNG_XMP),
    "EXIF over XMP": turned(1, exif=exif(1, "<"), xmp=_XMP.encode()),
    "black logo": logo(BLACK, background=255),
    "red and black logo": logo(RED, BLACK, background=255),
    "white logo": logo(WHITE),
    "white and red logo": logo(RED, WHITE),
    "white and black logo": logo(WHITE, BLACK, background=128),
    "grey with alpha": logo(WHITE, mode="LA"),
    "faded": faded(),
    "palette with a key": keyed("P", 0),
    "1-bit palette with a key": keyed("P", 0, bits=1),
    "grey with a key": keyed("L", 90),
    "1-bit grey with a key": keyed("1", 0),
    "RGB with a key": keyed("RGB", (255, 0, 255)),
    "1-bit": (saved(SCENE.convert("1")), np.asarray(SCENE.convert("1").convert("L"))),
    "4-bit palette": (saved(SCENE.quantize(16)), np.asarray(SCENE.quantize(16).convert("RGB"))),
    **{f"{bits} bits in 16": deep(bits) for bits in (1, 8, 10, 12, 14, 16)},
}
