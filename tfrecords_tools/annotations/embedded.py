"""Photos that lie inside a data set's own shards, and are read from there when they are asked for."""

import bisect
import collections
import contextlib
import dataclasses
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import IO, NamedTuple

from tfrecords_tools.io import files
from tfrecords_tools.io.errors import UserError
from tfrecords_tools.io.storage import short_digest

_OPEN_SHARDS = 4
_RECENT_BYTES = 2**25  # Threads ask for photos a little out of order, so those just passed are kept.


@dataclasses.dataclass(frozen=True, eq=False)
class Shard:
    """A file of photos, numbered from 0.

    Attributes:
        path: The file, which may be remote or gzipped.
        photos: Given the open file and one of `starts`, yields the photos from that one on.
        starts: The numbers at which reading can begin, such as the first rows of Parquet's row groups.
            None if it can begin at any.
    """

    path: str
    photos: Callable[[IO[bytes], int], Iterator[bytes]]
    starts: Sequence[int] | None = None

    def start_for(self, number: int) -> int:
        return number if self.starts is None else self.starts[bisect.bisect(self.starts, number) - 1]


class Photo(NamedTuple):
    shard: Shard
    number: int

    @property
    def position(self) -> tuple[int, int]:
        """A sort key under which photos are cheap to read. It is (0, 0) where any order is."""
        if self.shard.starts is None and not files.is_remote(self.shard.path):
            return 0, 0
        start = 0 if self.shard.starts is None else self.shard.start_for(self.number)
        block = os.fsencode(f"{os.path.basename(self.shard.path)} {start}")
        return int(short_digest(block), 16), self.number


def at_spans(spans: Sequence[tuple[int, int]]) -> Callable[[IO[bytes], int], Iterator[bytes]]:
    """A `Shard.photos` for records whose offsets and lengths are known."""

    def records(file: IO[bytes], start: int) -> Iterator[bytes]:
        for number in range(start, len(spans)):
            offset, length = spans[number]
            file.seek(offset)
            yield file.read(length)

    return records


class Reader:
    """Reads photos for any number of threads. The latest shards stay open, since a remote open is costly."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._cursors: collections.OrderedDict[Shard, _Cursor] = collections.OrderedDict()

    def read(self, photo: Photo) -> bytes:
        with self._lock:
            cursor = self._cursors.pop(photo.shard, None) or _Cursor(photo.shard)
            try:
                content = cursor.read(photo.number)
            except (StopIteration, ValueError, *files.GZIP_ERRORS) as error:
                raise UserError(f"{photo.shard.path} is damaged or has changed ({error}).") from None
            self._cursors[photo.shard] = cursor
            if len(self._cursors) > _OPEN_SHARDS:
                self._cursors.popitem(last=False)
            return content


class _Cursor:
    """An open shard, and how far it has been read. The file is closed when the cursor is dropped."""

    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        opened = contextlib.ExitStack()
        self._file = opened.enter_context(files.open_decompressed(shard.path))
        weakref.finalize(self, opened.close)
        self._photos: Iterator[bytes] = iter(())
        self._next = -1
        self._recent: collections.OrderedDict[int, bytes] = collections.OrderedDict()
        self._recent_bytes = 0

    def read(self, number: int) -> bytes:
        if number in self._recent:
            return self._recent[number]
        start = self._shard.start_for(number)
        if not start <= self._next <= number:
            self._photos, self._next = self._shard.photos(self._file, start), start
        while self._next <= number:
            self._remember(self._next, next(self._photos))
            self._next += 1
        return self._recent[number]

    def _remember(self, number: int, content: bytes) -> None:
        self._recent_bytes += len(content) - len(self._recent.pop(number, b""))
        self._recent[number] = content
        while self._recent_bytes > _RECENT_BYTES and len(self._recent) > 1:
            self._recent_bytes -= len(self._recent.popitem(last=False)[1])
