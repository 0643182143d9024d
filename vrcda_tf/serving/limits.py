"""What the local server's requests may hold at one time: images, bytes and decoded pixels."""

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncIterator, Iterator
from typing import Annotated

from tfrecords_tools.io.errors import UserError
from tfrecords_tools.io.settings import Size, between, check_types
from vrcda_tf.inference.model import BATCH_SIZE


@dataclasses.dataclass(frozen=True)
class Limits:
    batch_size: Annotated[int, between(1, 1024), "The most images in one batch."] = BATCH_SIZE
    queue_size: Annotated[Size, "The most images that may be waiting or running. More get 503."] = 256
    max_body_mb: Annotated[Size, "The largest request body, in megabytes. A larger one gets 413."] = 100

    def __post_init__(self) -> None:
        check_types(self)


class TooLarge(UserError):
    """A request past one of the stated limits."""


class Busy(Exception):
    """The server has no room for a request now."""


class Quota:
    """An amount that the requests in progress share. It is used from the event loop alone."""

    def __init__(self, total: int) -> None:
        self.total, self.used = total, 0
        self._line = asyncio.Lock()  # It serves waiters in order, so small ones never starve a large one.
        self._freed = asyncio.Event()

    def require(self, amount: int) -> None:
        """Raises `Busy` unless that much is free."""
        if self.used + amount > self.total:
            raise Busy("The server's queue is full. Try again shortly.")

    @contextlib.contextmanager
    def hold(self, amount: int) -> Iterator[None]:
        """Holds a part of the total, or raises `Busy`."""
        self.require(amount)
        self.used += amount
        try:
            yield
        finally:
            self.used -= amount
            self._freed.set()

    @contextlib.asynccontextmanager
    async def wait_and_hold(self, amount: int) -> AsyncIterator[None]:
        """Holds a part of the total, once it is free. `amount` is at most the total."""
        async with self._line:
            while self.used + amount > self.total:
                self._freed.clear()
                await self._freed.wait()
        with self.hold(amount):
            yield
