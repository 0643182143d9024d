import functools
import shutil
import types

import pytest

from tests.training import runs
from vrcda_tf.cli.main import main
from vrcda_tf.runs.run import Run
from vrcda_tf.training import trainer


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


@pytest.fixture
def no_steps(monkeypatch):
    """Makes training do all but its arithmetic, which takes seconds to compile. The weights never change.

    `totals` is what each step reports, `cider` each epoch's score, and `calls` gets each step's batch.
    """
    fake = types.SimpleNamespace(totals={}, cider=0.5, calls=[])

    def steps(self, batches, schedule, stop):
        fake.calls.append(next(batches))
        return {"loss": 1.0, "words": 1.0, "captions": 1.0, "skipped": 0.0, "stop": float(stop)} | fake.totals

    def validate(self):
        return types.SimpleNamespace(scores={"CIDEr": fake.cider, "validation_loss": 1.0}, samples="")

    monkeypatch.setattr(trainer.Steps, "__call__", steps)
    monkeypatch.setattr(trainer.Validation, "__call__", validate)
    return fake
