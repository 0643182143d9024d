import functools
import shutil

import pytest

from tests.training import runs
from vrcda_tf.cli.main import main
from vrcda_tf.runs.run import Run


@pytest.fixture(scope="session")
def unbroken(tiny_data, tmp_path_factory):
    """Gives the `Run` that some flags make in one go on one device."""

    @functools.cache
    def run(*flags):
        folder = tmp_path_factory.mktemp("unbroken") / "run"
        assert main(runs.command(tiny_data, folder, *flags)) == 0
        return Run.open(folder)

    return run


@pytest.fixture
def finished(unbroken, tmp_path):
    """A folder with a copy of a run that has had both phases."""
    return shutil.copytree(unbroken(*runs.BOTH_PHASES).path, tmp_path / "finished")
