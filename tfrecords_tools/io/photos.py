"""Finds photos and checks each with Pillow. TensorFlow reads few formats and cannot catch an error."""

import collections
import functools
import io
import os
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from tfrecords_tools.io import background, files, paths
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.names import PHOTO_SUFFIXES, is_photo
from tfrecords_tools.io.terminal import log, quantity

pillow_heif.register_heif_opener()

MAX_PIXELS = 80_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")  # Pillow opens an MPO as a JPEG.
WHITE_LEVELS = [2**bits - 1 for bits in (1, 8, 10, 12, 14, 16)]  # Of deep grey.
_SHORT_SIDE = 768  # A converted photo shrinks by a whole factor, down to this.
_LONG_SIDE = 65_536  # libpng refuses a strip of a million pixels.
_BAND_PIXELS = 2**22
_ORIENTATION = ExifTags.Base.Orientation
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # In a JPEG's scan, other than a restart.
_START, _END = b"\xff\xd8", b"\xff\xd9"
_LOOKAHEAD = bytes(8)  # libjpeg reads this far past the last pixel, where a file may lack its end marker.


class PhotoTooLarge(UserError):
    """A photo of more than `MAX_PIXELS` pixels."""


def validate_and_convert(data: bytes) -> bytes:
    """Checks a photo, and brings it into a form that the encoders decode rightly.

    Args:
        data: The content of a file in one of `FORMATS`.

    Returns:
        An ordinary JPEG as it is. Any other photo as an upright and opaque sRGB PNG.

    Raises:
        UserError: The file is no photo, or is damaged. `PhotoTooLarge` if it passes `MAX_PIXELS`.
    """
    require(data, "The file is empty.")
    too_large = f"The photo has over {MAX_PIXELS // 10**6} megapixels. Scale it down."
    try:
        with Image.open(
            file := io.BytesIO(data + _LOOKAHEAD * data.startswith(_START)), formats=FORMATS
        ) as image:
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
        raise UserError("The file is not a JPEG, PNG, WebP, HEIC, AVIF, GIF, BMP or TIFF photo.") from None
    except Exception as error:  # Pillow's decoders raise many kinds.
        raise UserError(f"The photo is damaged or cut off: {error}.") from None


def to_srgb(image: Image.Image) -> ImageCms.ImageCmsTransform | None:
    """The transform that a photo's ICC profile calls for. None if its colours are sRGB's already."""
    profile = image.info.get("icc_profile")
    return _srgb_transform(profile, "CMYK" if image.mode == "CMYK" else "RGB") if profile else None


def pixel_count(data: bytes) -> int:
    """A photo's width times its height, from its header alone. It is 0 for a file that is no photo."""
    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as image:
            return image.width * image.height
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        return MAX_PIXELS + 1
    except Exception:  # `validate_and_convert` says what is wrong with it.
        return 0


def find(given: Sequence[paths.Path]) -> list[str]:
    """The given files, with each folder replaced by the photos at any depth in it, except hidden ones."""
    found = []
    for path in map(paths.expand, given):
        if not files.is_folder(path):
            found.append(path)
            continue
        names = files.walk(path)
        others = _kinds([name for name in names if not is_photo(name)])
        inside = [os.path.join(path, name) for name in names if is_photo(name)]
        require(
            inside, f"{path} holds no photos ({', '.join(PHOTO_SUFFIXES)}){others and f', only {others}'}."
        )
        if others:
            log.info(f"Passed over in {path}, as not photos by their names: {others}.")
        found += sorted(inside)
    return found


def _kinds(names: Sequence[str]) -> str:
    """Such as "3 files (2 .mov, 1 .dng)", or nothing."""
    counts = collections.Counter(os.path.splitext(name)[1].lower() or "with no extension" for name in names)
    kinds = [f"{count:,} {suffix}" for suffix, count in counts.most_common(6)] + ["..."] * (len(counts) > 6)
    return f"{quantity(len(names), 'file')} ({', '.join(kinds)})" if names else ""


def _is_ordinary_jpeg(image: Image.Image, scans: bytes) -> bool:
    if image.format != "JPEG" or image.mode not in ("RGB", "L"):
        return False
    # Pillow is content with a single scan's last pixel. TensorFlow insists on reaching the end marker.
    markers = _MARKER.findall(scans)
    ends_well = _END in (markers if image.info.get("progressive") else markers[:1])
    return ends_well and _orientation(image) == 1 and not to_srgb(image)


def _orientation(image: Image.Image) -> int:
    try:
        return image.getexif().get(_ORIENTATION, 1)
    except Exception:  # A damaged EXIF block leaves the pixels sound.
        return 1


def _as_png(image: Image.Image) -> bytes:
    """Converts a band of rows at a time and turns the photo last, so that only one full copy is held."""
    image.load()  # A TIFF turns itself as it loads.
    orientation, transform = _orientation(image), to_srgb(image)
    limits = _black_and_white(image) if image.mode.startswith(("I", "F")) else None
    fill = _background(image) if image.has_transparency_data and not limits else None
    across, down = (max(1, min(image.size) // _SHORT_SIDE, side // _LONG_SIDE) for side in image.size)
    small = Image.new("RGB", (-(-image.width // across), -(-image.height // down)))
    for top, band in _bands(image, down):
        if limits:
            shares = (_levels(band) - limits[0]) / (limits[1] - limits[0])
            band = Image.fromarray((255 * shares.clip(0, 1)).round().astype(np.uint8))
        elif fill:
            band = Image.alpha_composite(Image.new("RGBA", band.size, fill), band.convert("RGBA"))
        band = band.convert(transform.input_mode if transform else "RGB").reduce((across, down))
        small.paste(transform.apply(band) if transform else band, (0, top // down))
    small.getexif()[_ORIENTATION] = orientation
    ImageOps.exif_transpose(small, in_place=True)
    png = io.BytesIO()
    small.save(png, "PNG", compress_level=1)
    return png.getvalue()


def _bands(image: Image.Image, multiple: int = 1) -> Iterator[tuple[int, Image.Image]]:
    """Strips of a photo from the top down, each with its first row, which is a multiple of `multiple`."""
    rows = multiple * max(1, _BAND_PIXELS // (image.width * multiple))
    for top in range(0, image.height, rows):
        yield top, image.crop((0, top, image.width, min(top + rows, image.height)))


def _background(image: Image.Image) -> tuple[int, int, int]:
    step = 1 + max(image.size) // background.SAMPLE_SIDE
    sample = [np.asarray(band.convert("RGBA"))[::step, ::step].copy() for _, band in _bands(image, step)]
    return (background.choose(np.concatenate(sample)),) * 3


def _black_and_white(image: Image.Image) -> tuple[float, float]:
    """The levels of deep grey that stand for black and white. Files seldom say how many bits they use."""
    extremes = np.array([np.quantile(_levels(band), [0, 1]) for _, band in _bands(image)])
    darkest, brightest = float(extremes.min()), float(extremes.max())
    if -darkest > brightest / 8:  # Signed, as in a CT scan.
        black = min(darkest, -brightest)
        return black, -black
    is_fraction = image.mode == "F" and brightest < 16
    white = max(1, brightest) if is_fraction else next((x for x in WHITE_LEVELS if brightest <= x), brightest)
    is_negative = getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0
    return (white, 0) if is_negative else (0, white)


def _levels(image: Image.Image) -> np.ndarray:
    return np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)


@functools.lru_cache(16)
def _srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:  # The profile is damaged, or is for grey.
        return None
    colours = Image.fromarray(np.uint8(np.mgrid[0:256:51, 0:256:51, 0:256:51].T.reshape(1, -1, 3)))
    is_srgb = mode == "RGB" and np.abs(np.array(transform.apply(colours), int) - np.array(colours)).max() <= 3
    return None if is_srgb else transform
