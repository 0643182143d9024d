"""Failures in mid-run, as messages with the cause and the remedy."""

import contextlib
import errno
import re
from collections.abc import Iterator

import tensorflow as tf

from tfrecords_tools.io import files
from tfrecords_tools.io.errors import UserError
from vrcda_tf.runs.run import Run

_BROKEN_OFF = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.DeadlineExceededError)
_AGAIN = "and run this again"


@contextlib.contextmanager
def explained(run: Run, several_workers: bool) -> Iterator[None]:
    """Turns a failure of the storage, the memory or another worker into a `UserError` with its cause."""
    try:
        yield
    except (OSError, tf.errors.OpError) as error:
        explanation = _explain(error, run, several_workers)
        if not explanation:
            raise
        with contextlib.suppress(OSError):  # The storage may still be out of reach.
            explanation += "".join(
                f": it resumes from {p}, which is intact" for p in run.checkpoints.paths()[:1]
            )
        raise UserError(f"{explanation}.") from error


def _explain(error: OSError | tf.errors.OpError, run: Run, several_workers: bool) -> str | None:
    if isinstance(error, OSError):
        text, reason, is_full = str(error.filename), error.strerror, error.errno == errno.ENOSPC
    else:
        text, is_full = error.message, isinstance(error, tf.errors.ResourceExhaustedError)
        reason = _own_message(text)
    for folder in (run.path, *(source.path for source in run.sources)):
        if re.search(rf"(^|[\s'\"]){re.escape(folder.rstrip('/'))}/", text):
            if is_full and not files.is_remote(folder):
                return f"Could not write to {folder} ({reason}). Make room, {_AGAIN}"
            return f"Could not read or write {folder} ({reason}). Check that storage, {_AGAIN}"
    if "could not find registered transfer manager" in text:
        return f"This build of TensorFlow compiles only for a TPU. Give --tpu=local, or --noxla, {_AGAIN}"
    if isinstance(error, tf.errors.ResourceExhaustedError):
        return f"Out of memory ({reason}). Raise --accumulate, {_AGAIN}"
    if isinstance(error, _BROKEN_OFF) and several_workers:
        return f"Lost another worker, or the storage ({reason}). Start all the workers again"
    return (
        f"Training broke off ({reason}). Check the storage, {_AGAIN}"
        if isinstance(error, _BROKEN_OFF)
        else None
    )


def _own_message(message: str) -> str:
    """An op's own message, without the Python stack before it or the names of graph nodes after it."""
    lines = [line for line in message.splitlines() if line[:1].strip()]
    own = [line for line in lines if not re.match(r"Graph execution|Detected at|\d+ (root|succ|deriv)", line)]
    return re.sub(r"\{\{.*?\}\}|\[Op:.*", "", (own or lines or [message.strip()])[0]).strip()[:400]
