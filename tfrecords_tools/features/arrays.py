"""One `.npz` or `.npy` file an image, named after the image."""

import functools
import io
from collections.abc import Iterator, Sequence

import numpy as np

from tfrecords_tools.features.entry import MAX_BYTES, TOO_LARGE, Arrays, Entry, standardize
from tfrecords_tools.io import files
from tfrecords_tools.io.errors import require

_FEATURES = ("feat", "features", "x", "z")
_BOXES = ("boxes", "bbox")


def entries(paths: Sequence[str]) -> Iterator[Entry]:
    return (Entry(path.rpartition(".")[0], path, functools.partial(_load, path)) for path in paths)


def _load(path: str) -> Arrays:
    with files.open_bytes(path) as file:
        content = file.read(MAX_BYTES + 1)
    require(len(content) <= MAX_BYTES, TOO_LARGE)
    require(content.startswith((b"PK", b"\x93NUMPY")), "it is not a NumPy file")
    held = np.load(io.BytesIO(content), allow_pickle=False)
    if isinstance(held, np.ndarray):
        return standardize(held)
    require(sum(member.file_size for member in held.zip.infolist()) <= MAX_BYTES, TOO_LARGE)
    names = [name for name in _FEATURES if name in held] or held.files
    require(
        len(names) == 1 or set(names) & set(_FEATURES),
        f"it holds {', '.join(names)}; save the features as one of {', '.join(_FEATURES)}",
    )
    boxes = next((held[name] for name in _BOXES if name in held), None)
    sized = "image_w" in held and "image_h" in held
    size = (float(held["image_w"].item()), float(held["image_h"].item())) if sized else None
    return standardize(held[names[0]], boxes, size)
