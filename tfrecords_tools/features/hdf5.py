"""HDF5 with flat keys: `<id>_features` and `<id>_boxes` as in `coco_detections.hdf5`, or just `<id>`."""

import functools
from collections.abc import Iterator, Sequence

import h5py
import numpy as np

from tfrecords_tools.features.entry import MAX_BYTES, TOO_LARGE, Arrays, Entry, standardize
from tfrecords_tools.io import files
from tfrecords_tools.io.errors import UserError, require


def entries(paths: Sequence[str]) -> Iterator[Entry]:
    for path in paths:
        try:
            with files.open_bytes(path) as file, h5py.File(file) as held:
                for name in held:
                    if not name.endswith(("_boxes", "_cls_prob", "_grids")):
                        key = name.removesuffix("_features")
                        yield Entry(key, f"{path}, key {name}", functools.partial(_load, held, name, key))
        except (OSError, RuntimeError) as error:
            raise UserError(f"{path} is not a whole HDF5 file ({error}). Copy it again.") from None


def _load(held: h5py.File, name: str, key: str) -> Arrays:
    boxes = _array(held[f"{key}_boxes"]) if f"{key}_boxes" in held else None
    return standardize(_array(held[name]), boxes)


def _array(dataset: h5py.Dataset) -> np.ndarray:
    require(isinstance(dataset, h5py.Dataset), "it is a group, not an array")
    require(dataset.nbytes <= MAX_BYTES, TOO_LARGE)
    return np.asarray(dataset)
