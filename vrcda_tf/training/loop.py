"""The outer loop of a phase: steps, validation, checkpoints and stopping. It knows nothing of the loss."""

import copy
import dataclasses
import math
import signal
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import tqdm

from tfrecords_tools.io.errors import require
from tfrecords_tools.io.terminal import log
from tfrecords_tools.records.pipeline import Batch
from vrcda_tf.runs.settings import Training
from vrcda_tf.training.devices import Devices
from vrcda_tf.training.optimizer import Optimizer
from vrcda_tf.training.progress import Progress, describe, means
from vrcda_tf.training.run_writer import RunWriter
from vrcda_tf.training.signals import Interrupted
from vrcda_tf.training.steps import Scheduled, Steps
from vrcda_tf.training.validation import Validation

MAX_FAILURES = 20
_REPORT_SECONDS = 60  # Between lines, where there is no terminal for the progress bar.


@dataclasses.dataclass(frozen=True)
class Loop:
    settings: Training
    devices: Devices
    writer: RunWriter
    validate: Validation | None
    epoch_steps: int
    signals: list[int]  # Those that have come.
    on_epoch: Callable[[dict[str, Any]], object]

    def run(self, progress: Progress, steps: Steps, optimizer: Optimizer, batches: Iterator[Batch]) -> None:
        """Trains until the phase is over. After a signal, it saves and raises `Interrupted`."""
        phase, hardware, saved = progress.phase, self.devices.hardware, time.monotonic()
        every = hardware.checkpoint_steps or sys.maxsize
        seconds = math.inf if hardware.checkpoint_steps else 60 * hardware.checkpoint_minutes
        total = self.settings.epochs(phase) * self.epoch_steps
        hidden = None if self.devices.is_chief else True  # None hides it where there is no terminal.
        with tqdm.tqdm(desc=phase, total=total, initial=progress.step, unit="step", disable=hidden) as bar:
            pace, first = tqdm.std.EMA(smoothing=0.1), progress.step  # Seconds a step.
            reported = saved
            while not progress.is_over(phase, self.settings):
                left = (len(progress.epochs(phase)) + 1) * self.epoch_steps - progress.step
                count = min(left, steps.most_steps, every - progress.all_steps % every)
                start = time.monotonic()
                stop = count > 0 and self._advance(progress, steps, batches, count, total)
                if progress.step > first + count:  # The first call compiles.
                    pace((time.monotonic() - start) / count)
                bar.set_postfix(means(progress.totals), refresh=False)
                bar.update(count)
                minutes_left = pace() * (total - progress.step) / 60
                if count == left and not stop:
                    self._end_epoch(progress, minutes_left)
                elif bar.disable and time.monotonic() - reported > _REPORT_SECONDS:
                    values = ", ".join(f"{name} {x:.3f}" for name, x in means(progress.totals).items())
                    log.info(f"{phase} step {progress.step:,} of {total:,}: {values}{_left(minutes_left)}")
                    reported = time.monotonic()
                if (
                    count == left
                    or stop
                    or progress.all_steps % every == 0
                    or time.monotonic() - saved > seconds
                ):
                    self.writer.save(progress, optimizer.weights, optimizer.variables)
                    saved = time.monotonic()
                if stop:
                    log.info(f"Saved at {phase} step {progress.step}. The same command resumes.")
                    raise Interrupted((self.signals or [signal.SIGTERM])[0])
                if count == left:
                    self.on_epoch(copy.deepcopy(progress.history[-1]))

    def _advance(
        self, progress: Progress, steps: Steps, batches: Iterator[Batch], count: int, total: int
    ) -> bool:
        """Takes `count` steps, and says whether any worker was asked to stop."""
        start, numbers = time.monotonic(), range(progress.step, progress.step + count)
        schedule = [self._scheduled(progress.phase, n, total) for n in numbers]
        totals = {name: float(x) for name, x in steps(batches, schedule, bool(self.signals)).items()}
        stop = totals.pop("stop") > 0
        progress.advance(count, totals | {"seconds": time.monotonic() - start})
        require(
            progress.failures < MAX_FAILURES,
            f"{progress.failures} steps in a row had non-finite gradients, and were skipped. "
            "Lower the learning rate, give --precision=float32, or look for NaN in the features. "
            "The last checkpoint is intact.",
        )
        self.writer.plot(progress, means(totals) | {"learning_rate": schedule[-1].rate})
        return stop

    def _scheduled(self, phase: str, step: int, total: int) -> Scheduled:
        at = phase, step, self.epoch_steps
        return Scheduled(step, self.settings.rate(*at), step / total, self.settings.encoder_rate(*at))

    def _end_epoch(self, progress: Progress, minutes_left: float) -> None:
        start = time.monotonic()
        result = self.validate() if self.validate else None
        row = progress.end_epoch(result.scores if result else {}, time.monotonic() - start)
        if result:
            values = {"samples": result.samples}
            for suffix, own in {"": row, **{f"/{n}": x for n, x in row.get("folders", {}).items()}}.items():
                values[f"validation_CIDEr{suffix}"] = own["CIDEr"]
                values[f"validation_loss{suffix}"] = own["validation_loss"]
            self.writer.plot(progress, values)
        log.info(describe(row) + _left(minutes_left))


def _left(minutes: float) -> str:
    return f"; {minutes:.0f} min left in this phase" if minutes >= 1 else ""
