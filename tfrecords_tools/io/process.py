"""This process: the cores and GPUs that it may use, and what its native libraries print."""

import contextlib
import glob
import os
import pathlib
import re
import sys
from collections.abc import Iterator

NVIDIA_DEVICE_FILES = "/dev/nvidia[0-9]*"  # The driver makes one for each GPU.


def cores() -> int:
    """The number of CPU cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def decoding_threads() -> int:
    """How many photos to decode at once. Each may be held at its full size, and a GPU needs more of them."""
    return min(cores(), 32 if has_nvidia_gpu() else 8)


def cpu_has_int8() -> bool:
    """Whether Linux lists VNNI, AMX or Arm's dot product. Without them, int8 may gain next to nothing."""
    info = pathlib.Path("/proc/cpuinfo")
    return info.exists() and bool(re.search("vnni|amx_int8|asimddp", info.read_text()))


def has_nvidia_gpu() -> bool:
    """Whether the machine has one that is not hidden from this process. TensorFlow may still not load it."""
    return bool(glob.glob(NVIDIA_DEVICE_FILES)) and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")


@contextlib.contextmanager
def hidden_native_logs() -> Iterator[None]:
    """Discards all that is written to standard error, even by C++ code that heeds no log level."""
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
