"""All that training writes to the run folder. Only the chief worker writes anything."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from tfrecords_tools.io import files, storage
from vrcda_tf.runs import photo_keys, weights
from vrcda_tf.runs.run import HISTORY, Run, best_epoch
from vrcda_tf.training.board import Board
from vrcda_tf.training.progress import Progress


class RunWriter:
    def __init__(self, run: Run, is_chief: bool) -> None:
        self._run, self._is_chief = run, is_chief
        self._board = Board(run)

    def begin(self, progress: Progress, training_photos: np.ndarray | None) -> None:
        """Removes what a kill left half written, and stores the settings and the checkpoint's history.

        Args:
            progress: Where the run stands.
            training_photos: Their `photo_keys`, or None to keep those that are stored.
        """
        if not self._is_chief:
            return
        for name in files.listdir(self._run.path):
            if name.endswith(storage.UNFINISHED):
                files.remove(self._run.file(name))
        if training_photos is not None:
            photo_keys.write(self._run.file(photo_keys.FILE), training_photos)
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
            files.remove(run.file("results"))  # They are of older weights.
        run.checkpoints.save(progress.all_steps, {**model, **rest}, dataclasses.asdict(progress))
        storage.write_json(run.file(HISTORY), progress.history)
        self._board.flush()

    def close(self) -> None:
        self._board.close()
