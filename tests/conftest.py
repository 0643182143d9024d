"""Settings and fixtures that every test shares."""

import os
import pathlib

import hypothesis
import pytest

os.environ["NO_GCE_CHECK"] = "true"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data beside the checkout."""
    folder = pathlib.Path(__file__).parents[2] / "shared" / "data"
    if not folder.exists():
        pytest.skip("needs the real data in ../shared/data")
    return folder


@pytest.fixture
def vrcda(capsys):
    """Runs a command in this process, checks its status, and returns what it printed (`.out`, `.err`)."""
    from vrcda_tf.cli.main import main

    def run(*arguments, status=0):
        capsys.readouterr()
        result = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert result == status, printed.err
        return printed

    return run
