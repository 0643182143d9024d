"""All that training writes to the run folder and the terminal. Only the chief writes anything."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfrecords_tools.io import storage
from vrcda_tf.runs import weights
from vrcda_tf.runs.run import Run, best_epoch
from vrcda_tf.training.progress import Progress


class RunWriter:
    def __init__(self, run: Run, is_chief: bool) -> None:
        self._run, self._is_chief = run, is_chief
        self._board: Any = None

    def begin(self, progress: Progress) -> None:
        """Removes what a kill left half written, and stores the settings and the checkpoint's history."""
        if self._is_chief:
            for name in tf.io.gfile.listdir(self._run.path):
                if name.endswith(storage.UNFINISHED):
                    tf.io.gfile.remove(self._run.file(name))
            self._run.save()
            storage.write_json(self._run.file("history.json"), progress.history)
            self._board = tf.summary.create_file_writer(self._run.file("logs"))

    def plot(self, progress: Progress, values: Mapping[str, float]) -> None:
        """Adds a point to each of TensorBoard's curves."""
        if self._board:
            with self._board.as_default(progress.all_steps):
                for name, value in values.items():
                    tf.summary.scalar(f"{progress.phase}/{name}", value)

    def save(
        self, progress: Progress, model: Mapping[str, tf.Variable], rest: Mapping[str, tf.Variable]
    ) -> None:
        """Writes a checkpoint. At an epoch's end, the best weights go before it and the history after it."""
        if not self._is_chief:
            return
        run, rows = self._run, progress.epochs(progress.phase)
        if not progress.totals and best_epoch(rows) is rows[-1]:
            weights.write(run.best_path(progress.phase), model, rows[-1])
            if tf.io.gfile.exists(results := run.file("results")):
                tf.io.gfile.rmtree(results)  # They are of older weights.
        run.checkpoints.save(progress.all_steps, {**model, **rest}, dataclasses.asdict(progress))
        storage.write_json(run.file("history.json"), progress.history)

    def close(self) -> None:
        if self._board:
            self._board.close()


def describe(row: Mapping[str, Any]) -> str:
    """An epoch in one line."""
    parts = [f"{name} {row[name]:.3f}" for name in ("loss", "reward") if name in row]
    parts += [] if row["CIDEr"] is None else [f"validation CIDEr {100 * row['CIDEr']:.1f}"]
    parts += [f"{row['skipped']} steps skipped for non-finite gradients"] if row["skipped"] else []
    return f"{row['phase']} epoch {row['epoch']}: {', '.join(parts)}, {row['seconds']:.0f} s"
