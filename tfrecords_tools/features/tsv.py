"""Bottom-up attention's TSV: id, width, height, number of boxes, then boxes and features in base64."""

import base64
import codecs
import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from tfrecords_tools.features.entry import MAX_BYTES, Arrays, Entry, standardize
from tfrecords_tools.io import files
from tfrecords_tools.io.errors import require

_Row = tuple[str, list[bytes]]  # A place and its fields.


def entries(paths: Sequence[str]) -> Iterator[Entry]:
    """The rows of all shards. Their width is judged from the first few, since any one may be cut."""
    rows = (row for path in paths for row in _rows(path))
    first = list(itertools.islice(rows, 8))
    channels = max((_channels(fields) for _, fields in first), default=0)
    require(
        channels,
        f"{paths[0]} is not a bottom-up TSV, whose rows hold image_id, image_w, image_h, num_boxes, boxes "
        "and features. Give --features such a file, an HDF5 file, or a folder of .npz or .npy files.",
    )
    for place, fields in itertools.chain(first, rows):
        key = fields[0][:200].decode(errors="replace")
        yield Entry(key, place, functools.partial(_decode, fields, channels))


def _rows(path: str) -> Iterator[_Row]:
    with files.open_decompressed(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_BYTES), b""), start=1):
            require(
                len(line) < MAX_BYTES,
                f"{path}, line {number} is longer than the limit of 64 MiB. Is it a bottom-up TSV?",
            )
            fields = [
                field.strip(b'" ') for field in line.removeprefix(codecs.BOM_UTF8).rstrip().split(b"\t")
            ]
            if fields[0] not in (b"", b"image_id"):
                yield f"{path}, line {number}", fields


def _channels(fields: list[bytes]) -> int:
    """The width that a row has if it is whole, or 0."""
    try:
        count = int(fields[3])
        return len(_floats(fields[5])) // count if len(fields) == 6 and count > 0 else 0
    except (IndexError, ValueError):
        return 0


def _decode(fields: list[bytes], channels: int) -> Arrays:
    try:
        _, width, height, count, boxes, features = fields
        arrays = _floats(features).reshape(int(count), channels), _floats(boxes).reshape(int(count), 4)
        size = float(width), float(height)
    except ValueError:
        raise ValueError(f"the row is cut or damaged, and holds no whole {channels}-wide regions") from None
    return standardize(*arrays, size)


def _floats(field: bytes) -> np.ndarray:
    if field.startswith(b"b'"):  # The Python 2 script that writes these files adds this under Python 3.
        field = field[2:-1]
    return np.frombuffer(base64.b64decode(field, validate=True), "<f4")
