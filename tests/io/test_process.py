"""Hiding what native libraries print."""

import subprocess
import sys

_PROGRAM = """
import os, threading
from tfrecords_tools.io.process import hidden_native_logs

with hidden_native_logs():
    os.write(2, b"noise ")

entered, left = threading.Event(), threading.Event()
def load():
    with hidden_native_logs():
        entered.set()
        left.wait()

thread = threading.Thread(target=load)
thread.start()
entered.wait()
with hidden_native_logs():  # The thread came first and leaves first.
    os.write(2, b"during ")
    left.set()
    thread.join()
os.write(2, b"after")
"""


def test_a_program_with_threads_loses_nothing_of_its_standard_error():
    assert subprocess.run([sys.executable, "-c", _PROGRAM], capture_output=True).stderr == b"during after"
