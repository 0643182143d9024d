"""Parquet, with or without the photos inside. Hugging Face stores each as `{"bytes": ..., "path": ...}`."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from tfrecords_tools.annotations import columns, embedded, records
from tfrecords_tools.annotations.listing import Listing, texts
from tfrecords_tools.annotations.source import Source
from tfrecords_tools.io import files
from tfrecords_tools.io.errors import UserError
from tfrecords_tools.io.storage import short_digest

_PHOTOS_A_BATCH = 16


def read(path: str, source: Source) -> Listing:
    """Reads the columns of text and ids. The photos stay in the file, unless they have no names."""
    try:
        with files.open_decompressed(path) as file:
            return _read(path, file, source)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if getattr(error, "errno", None):  # The storage failed. Arrow's own OSErrors have no number.
            raise
        raise UserError(f"{path} is not a whole Parquet file ({error}). Copy it again.") from None


def _read(path: str, file: IO[bytes], source: Source) -> Listing:
    parquet = _open(file)
    column = _photo_column(parquet.schema_arrow, source)
    wanted = [field.name for field in parquet.schema_arrow if _is_light(field.type)]
    leaves = (parquet.schema.column(number).path for number in range(len(parquet.schema)))
    wanted += [leaf for leaf in leaves if leaf.startswith(f"{column}.") and leaf.endswith(".path")]
    batches = parquet.iter_batches(columns=wanted)
    rows = [row for batch in batches for row in batch.to_pylist(maps_as_pydicts="lossy")]
    places = [(f"row {number}", row) for number, row in enumerate(rows, start=1)]
    if not column or not any(itertools.islice(_photos(column, file, 0), _PHOTOS_A_BATCH)):
        return records.read("Parquet", path, places, source)

    names = [_name(row, column) for row in rows]
    if not all(names):  # Then rows that repeat a photo for each of its captions are still one image.
        contents = _photos(column, file, 0)
        names = [name or short_digest(photo) for name, photo in zip(names, contents, strict=True)]
    for row, name in zip(rows, names, strict=True):
        row[column] = name
    shard = embedded.Shard(path, functools.partial(_photos, column), _starts(parquet))
    photos = [embedded.Photo(shard, number) for number in range(len(rows))]
    source = dataclasses.replace(source, image_column=source.image_column or column)
    return records.read("Parquet with photos", path, places, source, photos)


def _open(file: IO[bytes]) -> pq.ParquetFile:
    """By default, Arrow reads a whole row group at once."""
    return pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)


def _starts(parquet: pq.ParquetFile) -> list[int]:
    """The first row of each row group."""
    lengths = (parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups))
    return [0, *itertools.accumulate(lengths)][:-1]


def _photos(column: str, file: IO[bytes], start: int) -> Iterator[bytes]:
    parquet = _open(file)
    for group in (group for group, first in enumerate(_starts(parquet)) if first >= start):
        for batch in parquet.iter_batches(_PHOTOS_A_BATCH, [group], [column], use_threads=False):
            for cell in batch.column(0).to_pylist():
                photo = cell[0] if isinstance(cell, list) and cell else cell
                yield (photo.get("bytes") if isinstance(photo, dict) else photo) or b""


def _photo_column(schema: pa.Schema, source: Source) -> str | None:
    """The column of bytes that --image_column names, or that is named like photos, or else the first."""
    names = [field.name for field in schema if _is_photo(field.type)]
    flagged = [name for name in names if name.casefold() == (source.image_column or "").casefold()]
    named = [name for name in names if columns.is_named(name, [*columns.IMAGE_NAMES, "jpe?g|png|webp"])]
    return next(iter(flagged + named + names), None)


def _name(row: dict[str, Any], column: str) -> str | list[str] | None:
    """The path stored with a row's photo or photos, or else a file name or an id from another column."""
    cell = row.get(column)
    stored = [photo["path"] for photo in (cell if isinstance(cell, list) else [cell]) if photo]
    if stored and all(stored):
        return stored
    others = {key: "".join(texts(value)[:1]) for key, value in row.items() if key != column}
    names = [text for text in others.values() if columns.names_photo(text) and "://" not in text]
    ids = [text for key, text in others.items() if text and columns.is_named(key, columns.ID_NAMES)]
    return next(iter(names + ids), None)


def _is_photo(kind: pa.DataType) -> bool:
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        kind = kind.value_type
    if pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
        kind = kind.field("bytes").type
    return _is_bytes(kind)


def _is_light(kind: pa.DataType) -> bool:
    """Whether a column holds text or single numbers, and not photos or embeddings."""
    leaves = list(_leaves(kind))
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    return is_number or (any("string" in str(leaf) for leaf in leaves) and not any(map(_is_bytes, leaves)))


def _is_bytes(kind: pa.DataType) -> bool:
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind)


def _leaves(kind: pa.DataType) -> Iterator[pa.DataType]:
    if not kind.num_fields:
        yield kind
    for number in range(kind.num_fields):
        yield from _leaves(kind.field(number).type)
