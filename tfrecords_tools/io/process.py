"""This process: the cores that it may use, and what its native libraries print."""

import contextlib
import os
import pathlib
import re
import sys
import threading
from collections.abc import Iterator

from tfrecords_tools.io import gpu

is_command = threading.Event()  # Set while a `vrcda` command runs, so that every thread is vrcda's own.


def cores() -> int:
    """The number of CPU cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def decoding_threads() -> int:
    """How many photos to decode at once. Each may be held at its full size, and a GPU needs more of them."""
    return min(cores(), 32 if gpu.has_nvidia_card() else 8)


def cpu_has_int8() -> bool:
    """Whether Linux lists VNNI, AMX or Arm's dot product. Without them, int8 may gain next to nothing."""
    info = pathlib.Path("/proc/cpuinfo")
    return info.exists() and bool(re.search("vnni|amx_int8|asimddp", info.read_text()))


@contextlib.contextmanager
def hidden_native_logs() -> Iterator[None]:
    """Discards what is written to standard error, even by C++ code that heeds no log level.

    All threads share that stream, so nothing is hidden where a user's program may be writing to it.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if not (is_main and sys.stderr and (is_command.is_set() or threading.active_count() == 1)):
        yield
        return
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        sys.stderr.flush()
        os.dup2(saved, 2)
        os.close(saved)
