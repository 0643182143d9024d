"""A photo file to an encoder's pixels, with Pillow."""

import io
import math

import numpy as np
from PIL import Image, ImageOps

from tfrecords_tools.io import photos

# libjpeg's own scaling blurs a little, so it stops this far above the encoder's size.
_HEADROOM = 1.5


def decode(photo: bytes, size: tuple[int, int], reduced: bool = False) -> np.ndarray:
    """Decodes a photo, turns it upright, and squashes it to a size.

    Args:
        photo: The bytes of any file that `photos.validate_and_convert` accepts.
        size: The height and width of the result.
        reduced: Whether to decode a large JPEG at a half, a quarter or an eighth of its size. That is
            several times as fast, and moves the pixels slightly.

    Returns:
        RGB values from 0 to 255, as float32 [height, width, 3].

    Raises:
        UserError: If `photos.validate_and_convert` refuses the photo.
    """
    image = _reduced_jpeg(photo, math.ceil(_HEADROOM * max(size))) if reduced else None
    if image is None:
        image = Image.open(io.BytesIO(photos.validate_and_convert(photo)))
    # In floating point, as TensorFlow resizes. Pillow would round and clip 8-bit values after each direction.
    bands = [
        band.convert("F").resize(size[::-1], Image.Resampling.BICUBIC)
        for band in image.convert("RGB").split()
    ]
    return np.stack([np.asarray(band) for band in bands], axis=-1).clip(0, 255)


def _reduced_jpeg(photo: bytes, min_side: int) -> Image.Image | None:
    """A sound JPEG, upright and decoded only once. None for any other file."""
    try:
        image = Image.open(io.BytesIO(photo), formats=["JPEG"])
        if image.width * image.height > photos.MAX_PIXELS:
            return None
        image.draft(None, (min_side, min_side))
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        transform = photos.to_srgb(image)
        return transform.apply(image.convert(transform.input_mode)) if transform else image
    except Exception:  # Pillow's decoders raise many kinds.
        return None
