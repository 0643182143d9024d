"""What `prepare` tells on standard error while it works."""

import pathlib
import re
import sys
import time
from collections.abc import Callable

import tqdm

from tfrecords_tools.io.terminal import log

_MEASURING_SECONDS = 20  # How long a job runs before its rate is trusted.
_LONG_MINUTES = 10


def bar(total: int, done: int = 0) -> tqdm.tqdm:
    """A bar with the rate and the time left. A log file gets an update twice a minute."""
    seconds = 0.2 if sys.stderr.isatty() else 30
    return tqdm.tqdm(
        total=total, initial=done, unit=" images", mininterval=seconds, miniters=1, smoothing=0.05
    )


class SuggestingInt8:
    """Passes on a count of finished images, and suggests int8 once if the job proves long."""

    def __init__(self, advance: Callable[[int], object], total: int) -> None:
        self._advance, self._total = advance, total
        self._done, self._start, self._judged = 0, time.monotonic(), False

    def __call__(self, count: int) -> None:
        self._advance(count)
        self._done += count
        seconds = time.monotonic() - self._start
        if self._judged or seconds < _MEASURING_SECONDS:
            return
        self._judged = True
        minutes = seconds / self._done * (self._total - self._done) / 60
        if minutes >= _LONG_MINUTES:
            log.info(
                f"About {minutes:.0f} minutes are left. This CPU has instructions for int8, so "
                "--encoder_precision=int8 with a new --out_dir should be faster. docs/prepare.md says how "
                "far it moves the features."
            )


def cpu_has_int8() -> bool:
    """Whether Linux lists VNNI, AMX or Arm's dot product. Without them, int8 may gain next to nothing."""
    info = pathlib.Path("/proc/cpuinfo")
    return info.exists() and bool(re.search("vnni|amx_int8|asimddp", info.read_text()))
