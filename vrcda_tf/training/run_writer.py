"""All that training writes to the run folder. Only the chief worker writes anything."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Iterator, Mapping
from typing import Any

import filelock
import numpy as np
import tensorflow as tf
from tensorboard.plugins.hparams import api as hparams

from tfrecords_tools.io import files, storage
from tfrecords_tools.io.errors import UserError
from vrcda_tf.evaluation import stored
from vrcda_tf.naming.lexicon import Lexicon
from vrcda_tf.runs import photo_keys, weights
from vrcda_tf.runs.run import HISTORY, Run, best_epoch
from vrcda_tf.training.progress import Progress

LOCK = "train.lock"
STARTED = "started"  # Written first, so that a start that was cut off is known as ours.
_FLUSH_SECONDS = 60
_EVENTS_PER_FILE = 20_000  # About 1.5 MB.
_NEVER = 2**31 - 1


@contextlib.contextmanager
def claimed(path: str) -> Iterator[None]:
    """Makes the folder a run's. While inside, no other trainer can take it, if it is local."""
    if not Run.exists(path) and not files.exists(os.path.join(path, STARTED)):
        storage.require_empty(path, "--run_dir")
        storage.write_bytes(os.path.join(path, STARTED), b"")
    with contextlib.ExitStack() as held:
        if not files.is_remote(path):
            try:
                held.enter_context(filelock.FileLock(os.path.join(path, LOCK), timeout=0))
            except filelock.Timeout:
                raise UserError(
                    f"Another trainer is using {path}. Stop it, or give another --run_dir."
                ) from None
        yield


class RunWriter:
    def __init__(self, run: Run, is_chief: bool) -> None:
        self._run, self._is_chief = run, is_chief
        self._board = Board(run)

    def begin(
        self, progress: Progress, training_photos: np.ndarray | None, lexicon: Lexicon | None = None
    ) -> None:
        """Removes what a kill left half written, and stores the settings and the checkpoint's history.

        Args:
            progress: Where the run stands.
            training_photos: Their `photo_keys`, or None to keep those that are stored.
            lexicon: The names of a new run that copies them.
        """
        if not self._is_chief:
            return
        for name in files.listdir(self._run.path):
            if name.endswith(storage.UNFINISHED):
                files.remove(self._run.file(name))
        if training_photos is not None:
            photo_keys.write(self._run.file(photo_keys.FILE), training_photos)
        if lexicon:
            lexicon.save(self._run.path)
        storage.write_json(self._run.file(HISTORY), progress.history)
        self._run.save()

    def plot(self, progress: Progress, values: Mapping[str, float | str]) -> None:
        """Adds a point to each of TensorBoard's curves, or a text."""
        if self._is_chief:
            self._board.add(progress.all_steps, {f"{progress.phase}/{name}": x for name, x in values.items()})

    def save(
        self, progress: Progress, model: Mapping[str, tf.Variable], rest: Mapping[str, tf.Variable]
    ) -> None:
        """Writes a checkpoint. At an epoch's end, the best weights go before it and the history after it."""
        if not self._is_chief:
            return
        run, rows = self._run, progress.epochs(progress.phase)
        if not progress.totals and best_epoch(rows) is rows[-1]:
            weights.write(run.best_path(progress.phase), model, rows[-1])
            stored.remove(run)  # Its results are of older weights.
        run.checkpoints.save(progress.all_steps, {**model, **rest}, dataclasses.asdict(progress))
        storage.write_json(run.file(HISTORY), progress.history)
        self._board.flush()

    def close(self) -> None:
        self._board.close()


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
        settings["styles"] = ",".join(settings["styles"]) or None
        return {name: value for name, value in settings.items() if value is not None}
