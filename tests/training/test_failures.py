"""A failure in mid-run keeps its cause."""

import dataclasses
import errno

import pytest
import tensorflow as tf

from tests.serving.runs import untrained
from tfrecords_tools.io.errors import UserError
from vrcda_tf.runs.run import DataSource
from vrcda_tf.training import failures

RETRIES = "All 10 retry attempts failed. The last failure: HTTP response code 503"
IN_A_GRAPH = (
    "Graph execution error:\n\nDetected at node IteratorGetNext defined at (most recent call last):\n"
    '  File "steps.py", line 43, in step\n\n{}\n\t [[{{{{node IteratorGetNext}}}}]] [Op:__inference_loop_9]'
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run = untrained(tmp_path_factory.mktemp("run"), None, "updown")
    return dataclasses.replace(run, path="ram://bucket/run", sources=(DataSource("ram://bucket/data", ""),))


@pytest.mark.parametrize(
    ("error", "several_workers", "start"),
    [
        (
            OSError(errno.EIO, RETRIES, "ram://bucket/run/history.json"),
            True,
            "Could not read or write ram://bucket/run",
        ),
        (
            tf.errors.AbortedError(
                None, None, IN_A_GRAPH.format(f"{RETRIES}\n\t when reading ram://bucket/data/a")
            ),
            True,
            "Could not read or write ram://bucket/data",
        ),
        (tf.errors.UnavailableError(None, None, RETRIES), False, "Training broke off"),
        (tf.errors.UnavailableError(None, None, IN_A_GRAPH.format(RETRIES)), True, "Lost another worker"),
        (tf.errors.ResourceExhaustedError(None, None, RETRIES), False, "Out of memory"),
    ],
)
def test_the_message_names_what_failed_and_why(run, error, several_workers, start):
    with pytest.raises(UserError) as caught, failures.explained(run, several_workers):
        raise error
    assert str(caught.value).startswith(start)
    assert f"({RETRIES})" in str(caught.value)
    assert caught.value.__cause__ is error


def test_a_bug_is_not_explained_away(run):
    with pytest.raises(tf.errors.InvalidArgumentError), failures.explained(run, several_workers=True):
        raise tf.errors.InvalidArgumentError(None, None, "shapes differ")
