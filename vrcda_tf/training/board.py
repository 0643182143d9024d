"""A run's TensorBoard logs."""

import dataclasses
import time
from collections.abc import Mapping
from typing import Any

import tensorflow as tf
from tensorboard.plugins.hparams import api as hparams

from vrcda_tf.runs.run import Run

_FLUSH_SECONDS = 60
_EVENTS_PER_FILE = 20_000  # About 1.5 MB.
_NEVER = 2**31 - 1


class Board:
    """Writes events in batches, to files of limited size: on `gs://`, each flush uploads its whole file."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._pending: list[tuple[int, str, float | str]] = []
        self._flushed = time.monotonic()
        self._writer: Any = None
        self._events = 0  # In the open file.

    def add(self, step: int, values: Mapping[str, float | str]) -> None:
        """Adds points to curves, or texts, by tag."""
        self._pending += [(step, tag, value) for tag, value in values.items()]
        if time.monotonic() - self._flushed > _FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        pending, self._pending, self._flushed = self._pending, [], time.monotonic()
        if not pending:
            return
        is_first = self._writer is None
        if is_first or self._events >= _EVENTS_PER_FILE:
            self.close()
            self._writer = tf.summary.create_file_writer(self._run.file("logs"), _NEVER, _NEVER)
        with self._writer.as_default():  # It flushes on leaving.
            if is_first:
                hparams.hparams(self._settings(), trial_id=self._run.path)
            for step, tag, value in pending:
                if isinstance(value, str):  # TensorBoard renders Markdown, except in an indented block.
                    tf.summary.text(tag, "\n".join(f"    {line}" for line in value.splitlines()), step)
                else:
                    tf.summary.scalar(tag, value, step)
        self._events += len(pending)

    def close(self) -> None:
        """Closes the open file. Pending events are dropped, like the steps since the last checkpoint."""
        if self._writer:
            self._writer.close()
        self._writer, self._events = None, 0

    def _settings(self) -> dict[str, Any]:
        settings = dataclasses.asdict(self._run.config) | dataclasses.asdict(self._run.training)
        settings["encoder"] = self._run.encoder and self._run.encoder.name
        return {name: value for name, value in settings.items() if value is not None}
