"""Joins the images of concurrent requests into batches."""

import asyncio
import collections
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from vrcda_tf.inference.servable import Predict, Refused, Row, predict_isolating_errors


class _Job(NamedTuple):
    kind: tuple[Predict, str, Any]  # The model, the signature and the shape, which a batch must share.
    item: Any
    answer: "asyncio.Future[Row | Refused]"


class Batcher:
    """A lone image never waits for others: a batch is whatever arrived while the last one ran."""

    def __init__(self, batch_size: int, on_batch: Callable[[int], None]) -> None:
        """`on_batch` is called with each batch's size."""
        self._batch_size, self._on_batch = batch_size, on_batch
        self._waiting: collections.deque[_Job] = collections.deque()
        self._thread = ThreadPoolExecutor(1, "predict")
        self._worker: asyncio.Task[None] | None = None

    def submit(self, predict: Predict, signature: str, item: Any) -> "asyncio.Future[Row | Refused]":
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append(_Job((predict, signature, getattr(item, "shape", None)), item, answer))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return answer

    async def _work(self) -> None:
        while self._waiting:
            jobs = self._take()
            self._on_batch(len(jobs))
            predict, signature, _ = jobs[0].kind
            running = self._thread.submit(
                predict_isolating_errors, predict, signature, [job.item for job in jobs]
            )
            try:
                results: Any = await asyncio.wrap_future(running)
            except Exception as error:  # These requests fail with it, and the later ones go on.
                results = error
            for position, job in enumerate(jobs):
                if job.answer.cancelled():
                    continue
                if isinstance(results, Exception):
                    job.answer.set_exception(results)
                elif isinstance(results[position], Refused):  # Its traceback may hold a decoded photo.
                    job.answer.set_result(Refused(str(results[position])))
                else:
                    job.answer.set_result(results[position])

    def _take(self) -> list[_Job]:
        """The oldest job, and others of its kind."""
        kind, taken, left = self._waiting[0].kind, list[_Job](), collections.deque[_Job]()
        for job in self._waiting:
            if job.kind == kind and len(taken) < self._batch_size:
                taken.append(job)
            else:
                left.append(job)
        self._waiting = left
        return taken
