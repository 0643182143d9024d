import contextlib
from unittest import mock

from tfrecords_tools.io.terminal import log


@contextlib.contextmanager
def logged():
    """Gives the list of the notes that are logged inside the block."""
    notes = []
    with mock.patch.object(log, "info", notes.append):
        yield notes
