"""The door that every photo passes. TensorFlow ignores EXIF and cannot catch a decoding error; Pillow can."""

import io
import os
import re
from collections.abc import Sequence

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from tfrecords_tools.io import files
from tfrecords_tools.io.errors import UserError, require

MAX_PIXELS = 80_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")
SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff")
_SHORT_SIDE = 768  # A converted photo shrinks by a whole factor, down to this.
_LONG_SIDE = 65_536  # libpng refuses a strip of a million pixels.
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # In a JPEG's scan, other than a restart.
_END = b"\xff\xd9"


class PhotoTooLarge(UserError):
    """A photo of more than `MAX_PIXELS` pixels."""


def admit(data: bytes) -> bytes:
    """Bytes that the encoders decode rightly: an ordinary JPEG as it is, any other as an upright PNG."""
    require(data, "The file is empty.")
    too_large = f"The photo has over {MAX_PIXELS // 10**6} megapixels. Scale it down."
    try:
        with Image.open(file := io.BytesIO(data), formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise PhotoTooLarge(too_large)
            if _is_ordinary_jpeg(image, data[file.tell() :]):
                image.draft(None, (1, 1))  # Reads every byte, at an eighth of the size.
                image.load()
                return data
            return _as_png(image)
    except PhotoTooLarge:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise PhotoTooLarge(too_large) from None
    except UnidentifiedImageError:
        raise UserError("The file is not a JPEG, PNG, WebP, GIF, BMP or TIFF photo.") from None
    except Exception as error:  # Pillow's decoders raise many kinds.
        raise UserError(f"The photo is damaged or cut off: {error}.") from None


def is_photo(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def find(paths: Sequence[str]) -> list[str]:
    """The files named, with each folder replaced by the photos in and under it. Hidden ones are left out."""
    found = []
    for path in map(os.fspath, paths):
        if not files.is_folder(path):
            found.append(path)
            continue
        inside = [os.path.join(path, name) for name in files.walk(path) if is_photo(name)]
        require(inside, f"{path} holds no photos ({', '.join(SUFFIXES)}).")
        found += sorted(inside)
    return found


def _is_ordinary_jpeg(image: Image.Image, scans: bytes) -> bool:
    if image.format != "JPEG" or image.mode not in ("RGB", "L"):
        return False
    # Pillow is content with a single scan's last pixel. TensorFlow insists on reaching the end marker.
    markers = _MARKER.findall(scans)
    ends_well = _END in (markers if image.info.get("progressive") else markers[:1])
    return ends_well and image.getexif().get(ExifTags.Base.Orientation, 1) == 1


def _as_png(image: Image.Image) -> bytes:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = _as_eight_bits(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    across, down = (max(1, min(image.size) // _SHORT_SIDE, side // _LONG_SIDE) for side in image.size)
    image = image.convert("RGB").reduce((across, down))
    image.info = {}
    png = io.BytesIO()
    image.save(png, "PNG", compress_level=1)
    return png.getvalue()


def _as_eight_bits(image: Image.Image) -> Image.Image:
    """Deep grey, which `convert` would clip. 32-bit files state no white, so it is the first that fits."""
    values = np.nan_to_num(np.asarray(image, np.float32), posinf=0).clip(0)
    whites = (65535,) if image.mode.startswith("I;16") else (1, 255, 65535)
    brightest = values.max()
    white = next((white for white in whites if brightest <= white), brightest)
    return Image.fromarray((values * (255 / white)).round().astype(np.uint8))
