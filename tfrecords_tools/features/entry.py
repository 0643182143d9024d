"""What every feature reader yields, and the one shape that its arrays are brought to."""

import dataclasses
from collections.abc import Callable

import numpy as np

from tfrecords_tools.io.errors import require

Arrays = tuple[np.ndarray, np.ndarray]  # Regions [R, C] and boxes [R, 4], both float32.

MAX_BYTES = 2**26  # Of one image's features. A hundred bottom-up regions take 2**20.
MAX_REGIONS = 1600
TOO_LARGE = "it is larger than the limit of 64 MiB an image"


@dataclasses.dataclass(frozen=True)
class Entry:
    """One image's place in a feature file. Nothing is decoded until `load`, which raises if it is damaged."""

    key: str  # The image's id or name, as the file spells it.
    place: str
    load: Callable[[], Arrays]


def standardize(
    features: np.ndarray, boxes: np.ndarray | None = None, size: tuple[float, float] | None = None
) -> Arrays:
    """Takes a vector, regions or a grid, and boxes x1 y1 x2 y2 in a photo of `size` (width, height)."""
    require(features.dtype.kind in "fiu" and features.size, "it holds no numbers")
    while features.ndim > 2 and len(features) == 1:  # A batch of one.
        features = features[0]
    require(1 <= features.ndim <= 3, f"its shape {features.shape} is not that of one image's features")
    if features.ndim == 3:
        if len(features) > max(features.shape[1:]):  # PyTorch puts the channels first.
            features = features.transpose(1, 2, 0)
        boxes, size = _cells(*features.shape[:2]), (1, 1)
    elif features.ndim == 2 and boxes is not None and len(features) != len(boxes) == features.shape[1]:
        features = features.T
    regions = features.reshape(-1, features.shape[-1]).astype(np.float32, copy=False)
    require(
        len(regions) <= MAX_REGIONS,
        f"its {len(regions):,} regions pass the limit of {MAX_REGIONS:,}; save it as [regions, channels]",
    )
    require(np.abs(regions).max() <= np.finfo(np.float16).max, "it holds NaN, or numbers beyond float16")
    return regions, _fractions(boxes, size, len(regions))


def _cells(rows: int, columns: int) -> np.ndarray:
    y, x = np.divmod(np.arange(rows * columns), columns)
    return np.stack([x / columns, y / rows, (x + 1) / columns, (y + 1) / rows], axis=-1)


def _fractions(boxes: np.ndarray | None, size: tuple[float, float] | None, count: int) -> np.ndarray:
    unknown = np.zeros((count, 4), np.float32)
    if boxes is None or boxes.size == 0 or boxes.shape[-1] < 4:
        return unknown
    boxes = boxes.reshape(-1, boxes.shape[-1])[:, :4].astype(np.float32)
    require(len(boxes) == count, f"it has {len(boxes)} boxes for {count} regions")
    if boxes.max() > 1:  # In pixels.
        if size is None or not min(size) > 0:
            return unknown
        boxes = boxes / np.tile(size, 2).astype(np.float32)
    return np.nan_to_num(boxes).clip(0, 1)
