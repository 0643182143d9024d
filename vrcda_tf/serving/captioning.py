"""Takes a request's images through decoding and into batches, within the server's limits."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from PIL import Image

from tfrecords_tools.io import photos
from tfrecords_tools.io.errors import UserError
from vrcda_tf.inference.display import pages
from vrcda_tf.inference.servable import InvalidInputError, Predict, Row, Servable, predict_isolating_errors
from vrcda_tf.serving.limits import Limits, Quota, TooLarge

_DECODERS = 4  # Threads.
# Pillow's own blocks, of 16 MB, stay with each thread after they are freed. glibc gives back any over 32 MB.
_PILLOW_BLOCK_BYTES = 64 * 2**20
_PICTURE_LENGTH = 200_000  # Characters of the data URL that the web page shows.


class Captioning:
    """A small file can hold a huge photo, so memory is bounded by pixels and not by bytes.

    A photo counts from before it is decoded until it has its caption. All together may have as many pixels
    as the largest photo that is allowed, and the others wait for their turn.
    """

    def __init__(self, limits: Limits, on_batch: Callable[[int], None]) -> None:
        self.images, self.pixels = Quota(limits.queue_size), Quota(photos.MAX_PIXELS)
        self._batcher = Batcher(limits.batch_size, on_batch)
        self._decoders = ThreadPoolExecutor(_DECODERS, "decode")
        Image.core.set_block_size(_PILLOW_BLOCK_BYTES)

    async def predict(self, servable: Servable, signature: str, items: Sequence[Any]) -> list[Row]:
        """Runs a signature.

        Args:
            servable: The model.
            signature: The name of one of its signatures.
            items: Each image's bytes as they were sent, or its features [R, C].

        Returns:
            Each image's outputs.

        Raises:
            UserError: An image is bad. The message says which.
            Busy: The queue is full.
        """
        if len(items) > self.images.total:
            raise TooLarge(f"The request has over {self.images.total} images. Split it.")
        rows: list[Row] = []
        with self.images.hold(len(items)):
            sizes = await self._in_thread(list, map(_pixel_count, items))
            for part in _parts(sizes, self.pixels.total):
                async with self.pixels.wait_and_hold(sum(sizes[part])):
                    admitted = await self._in_thread(list, (_admit(servable, item) for item in items[part]))
                    _raise_first_error(admitted, part.start, len(items))
                    answers = await asyncio.gather(
                        *(self._batcher.submit(servable.predict, signature, item) for item in admitted)
                    )
                    del admitted  # Before the next part waits.
                _raise_first_error(answers, part.start, len(items))
                rows += [answer for answer in answers if not isinstance(answer, UserError)]
        return rows

    async def picture(self, photo: bytes) -> str:
        """A small copy of a good photo, as a data URL."""
        async with self.pixels.wait_and_hold(await self._in_thread(_pixel_count, photo)):
            return await self._in_thread(pages.data_url, photo, _PICTURE_LENGTH)

    async def _in_thread(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return await asyncio.wrap_future(self._decoders.submit(function, *arguments))


def _pixel_count(item: Any) -> int:
    """Features have no pixels, and a photo past the limit is refused before it is decoded."""
    count = photos.pixel_count(item) if isinstance(item, bytes) else 0
    return count if count <= photos.MAX_PIXELS else 0


def _parts(sizes: Sequence[int], most: int) -> Iterator[slice]:
    """Splits a list into the fewest runs whose sums are at most `most`."""
    start, total = 0, 0
    for position, size in enumerate(sizes):
        if total + size > most:
            yield slice(start, position)
            start, total = position, 0
        total += size
    yield slice(start, len(sizes))


def _admit(servable: Servable, item: Any) -> Any:
    """What the model takes for an item, or the error that refuses it."""
    if not isinstance(item, bytes) or (servable.reads_any_photo and _pixel_count(item)):
        return item
    try:
        return photos.validate_and_convert(item)
    except UserError as error:
        return type(error)(str(error))  # A copy, since the traceback would keep the decoded pixels alive.


def _raise_first_error(results: Sequence[Any], start: int, count: int) -> None:
    for position, result in enumerate(results, start):
        if isinstance(result, UserError):
            raise type(result)(f"Instance {position}: {result}" if count > 1 else str(result))


class Batcher:
    """A lone image never waits for others: a batch is whatever arrived while the last one ran."""

    def __init__(self, batch_size: int, on_batch: Callable[[int], None]) -> None:
        """`on_batch` is called with each batch's size."""
        self._batch_size, self._on_batch = batch_size, on_batch
        # By its answer, each image with what a batch must share: the model, the signature and the shape.
        self._waiting: dict[asyncio.Future[Any], tuple[tuple[Predict, str, Any], Any]] = {}
        self._thread = ThreadPoolExecutor(1, "predict")
        self._worker: asyncio.Task[None] | None = None

    def submit(
        self, predict: Predict, signature: str, item: Any
    ) -> "asyncio.Future[Row | InvalidInputError]":
        answer = asyncio.get_running_loop().create_future()
        self._waiting[answer] = (predict, signature, getattr(item, "shape", None)), item
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return answer

    async def _work(self) -> None:
        while self._waiting:
            oldest, _ = next(iter(self._waiting.values()))
            answers = [answer for answer, (kind, _) in self._waiting.items() if kind == oldest]
            await self._run(*oldest[:2], {a: self._waiting.pop(a)[1] for a in answers[: self._batch_size]})

    async def _run(self, predict: Predict, signature: str, batch: "dict[asyncio.Future[Any], Any]") -> None:
        self._on_batch(len(batch))
        running = self._thread.submit(predict_isolating_errors, predict, signature, [*batch.values()])
        try:
            results = await asyncio.wrap_future(running)
        except Exception as error:  # These requests fail with it, and the later ones go on.
            for answer in batch:
                if not answer.cancelled():
                    answer.set_exception(error)
            return
        for answer, result in zip(batch, results, strict=True):
            if not answer.cancelled():  # An error is copied, since its traceback may hold a decoded photo.
                answer.set_result(InvalidInputError(str(result)) if isinstance(result, UserError) else result)
