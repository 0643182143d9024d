"""Photos made small enough to lie inside a page."""

import base64
import io

from PIL import Image

from tfrecords_tools.io import photos

MAX_LENGTH = 40_000  # Characters.
# The long side, and the quality.
_TRIES = ((512, 92), (512, 75), (448, 62), (384, 50), (288, 45), (192, 40), (128, 30))


def data_url(photo: bytes, max_length: int = MAX_LENGTH) -> str:
    """The photo, upright as the encoder saw it, in the best of a few sizes that fits, or the smallest."""
    with Image.open(io.BytesIO(photos.validate_and_convert(photo))) as image:
        for side, quality in _TRIES:
            image.thumbnail((side, side))
            image.save(small := io.BytesIO(), "WEBP", quality=quality, method=3)
            url = f"data:image/webp;base64,{base64.b64encode(small.getvalue()).decode()}"
            if len(url) <= max_length:
                break
    return url
