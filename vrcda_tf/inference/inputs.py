"""What a user may hand over as a photo or as features, turned into what the signatures take."""

import io
import os
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageOps

from tfrecords_tools.encoders.spec import MAX_REGIONS
from tfrecords_tools.io import files, paths, photos
from tfrecords_tools.io.errors import UserError, require

MAX_FILE_BYTES = 10**9

Photo = str | os.PathLike[str] | bytes | BinaryIO | Image.Image | np.ndarray


def is_one_photo(value: Any) -> bool:
    """False for a collection of photos."""
    if isinstance(value, np.ndarray):
        return value.ndim < 4 and value.dtype.kind not in "OUS"
    return isinstance(value, str | bytes | bytearray) or hasattr(value, "read") or not np.iterable(value)


def photo_bytes(photo: Photo) -> bytes:
    """An upright JPEG or PNG that the graph decodes rightly."""
    return photos.validate_and_convert(file_bytes(photo))


def file_bytes(photo: Photo) -> bytes:
    """A photo in any of its forms as the content of an image file, which is not checked."""
    if isinstance(photo, str | os.PathLike):
        photo = _read(paths.expand(photo))
    elif isinstance(photo, np.ndarray):
        require(
            photo.dtype == np.uint8 and photo.size and photo.ndim > 1 and photo.shape[2:] in ((), (3,), (4,)),
            f"A photo as an array is uint8 [height, width, 3], not {photo.dtype} {list(photo.shape)}.",
        )
        photo = _without_loss(Image.fromarray(photo))
    elif isinstance(photo, Image.Image):
        photo = _without_loss(photo)
    elif hasattr(photo, "read"):
        photo = photo.read()
    if not isinstance(photo, bytes | bytearray):
        kind = type(photo).__name__
        raise UserError(f"A photo is a path, bytes, a binary file, a PIL image or an array, not {kind}.")
    return bytes(photo)


def features(values: Any, channels: int | None) -> np.ndarray:
    """One image's regions, as float32 [R, C]."""
    wanted = f"An image's features are numbers of shape [1 to {MAX_REGIONS} regions, {channels or 'width'}]"
    try:
        array = np.asarray(values)
    except ValueError:
        raise UserError(f"{wanted}, and these rows differ in length.") from None
    require(array.dtype.kind in "fiu", f"{wanted}, and these hold something else.")
    require(
        array.ndim == 2 and 0 < len(array) <= MAX_REGIONS and channels in (None, array.shape[1]),
        f"{wanted}, not {list(array.shape)}.",
    )
    require((abs(array) <= np.finfo(np.float32).max).all(), "The features hold NaN or infinity.")
    return array.astype(np.float32)


def padded(batch: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Images' features [R, C], with rows of zeros added so that all have the same number of regions."""
    most = max(map(len, batch))
    return [np.pad(regions, [(0, most - len(regions)), (0, 0)]) for regions in batch]


def _read(path: str) -> bytes:
    require(not files.is_folder(path), "This is a folder. `tfrecords_tools.io.photos.find` lists its photos.")
    require(files.exists(path), "The file does not exist.")
    try:
        require(files.size(path) <= MAX_FILE_BYTES, "The file has over 1 GB, which is too much for a photo.")
        return files.read_bytes(path)
    except OSError as error:
        raise UserError(f"The file cannot be read: {error}.") from None


def _without_loss(image: Image.Image) -> bytes:
    file = io.BytesIO()
    try:
        ImageOps.exif_transpose(image).save(file, "PNG" if image.has_transparency_data else "TIFF")
    except (OSError, ValueError) as error:
        raise UserError(f"The image cannot be read: {error}.") from None
    return file.getvalue()
