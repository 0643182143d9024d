"""However a run is stopped, the same command ends with the weights of an unbroken one."""

import pathlib
import random
import signal
import time
import types

import pytest

from tests.training.runs import BOTH_PHASES, assert_same, command, finish, saved_step, start, wait_until
from tfrecords_tools.io import storage
from vrcda_tf.runs.run import Run
from vrcda_tf.training.run_writer import RunWriter


def test_a_signal_saves_first(vrcda, tiny_data, unbroken, tmp_path, monkeypatch):
    expected, signals = unbroken(*BOTH_PHASES), {4: signal.SIGTERM, 19: signal.SIGINT}

    def plot(_, progress, values):
        if progress.all_steps in signals:
            signal.raise_signal(signals[progress.all_steps])

    monkeypatch.setattr(RunWriter, "plot", plot)
    for step, number in signals.items():
        with pytest.raises(SystemExit, match=str(128 + number)):
            vrcda(*command(tiny_data, tmp_path, *BOTH_PHASES))
        assert saved_step(tmp_path) == step + 1
    assert "at scst step 4" in vrcda(*command(tiny_data, tmp_path, *BOTH_PHASES)).err
    assert_same(tmp_path, expected)


def test_a_damaged_checkpoint_gives_way_to_the_one_before(vrcda, tiny_data, unbroken, finished):
    newest = max(finished.glob("checkpoints/*.npz"))
    damaged = bytearray(newest.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    newest.write_bytes(damaged)
    said = vrcda(*command(tiny_data, finished, *BOTH_PHASES)).err
    assert f"{newest} is damaged" in said
    assert "Going back to the checkpoint before it" in said
    assert_same(finished, unbroken(*BOTH_PHASES))


@pytest.mark.skipif(not pathlib.Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_leaves_the_last_checkpoint(vrcda, tiny_data, finished, monkeypatch, no_steps):
    before, newest = sorted(finished.glob("checkpoints/*.npz"))
    no_steps.totals = {"reward": 1.0, "baseline": 1.0}
    newest.unlink()
    monkeypatch.setattr(storage.uuid, "uuid4", lambda: types.SimpleNamespace(hex="0"))
    pathlib.Path(f"{newest}.0{storage.UNFINISHED}").symlink_to("/dev/full")
    said = vrcda(*command(tiny_data, finished, *BOTH_PHASES), status=1).err
    assert "No space left on device" in said
    assert f"resumes from {before}, which is intact" in said
    assert Run.open(finished).checkpoints.newest()[1]["all_steps"] == int(before.stem)


def test_a_finished_run_says_so_and_loses_its_half_written_weights(vrcda, tiny_data, finished):
    (left := finished / f"best-scst.npz.0{storage.UNFINISHED}").write_bytes(b"PK")
    assert "no steps are left" in vrcda(*command(tiny_data, finished, *BOTH_PHASES)).err
    assert not left.exists()


@pytest.mark.parametrize(
    ("kills", "flags"),
    [
        (1, BOTH_PHASES),
        pytest.param(
            20, (*BOTH_PHASES, "--xe_epochs=12", "--scst_epochs=12", "--xla"), marks=pytest.mark.slow
        ),
    ],
)
def test_kills_lose_nothing(vrcda, tiny_data, unbroken, tmp_path, kills, flags):
    expected, chance = unbroken(*flags), random.Random(0)
    arguments, last = command(tiny_data, tmp_path, *flags), saved_step(pathlib.Path(expected.path))

    def half_written():
        return set(tmp_path.rglob(f"*.npz.*{storage.UNFINISHED}"))

    for kill in range(kills):
        process, old = start(arguments), half_written()
        due = max((kill + 1) * (last - 6) // kills, saved_step(tmp_path) + 1)
        wait_until(lambda due=due: saved_step(tmp_path) >= due, process)
        if kill % 2:
            time.sleep(chance.uniform(0, 0.02))
        else:
            wait_until(lambda old=old: half_written() - old, process)
        process.kill()
        finish(process, -signal.SIGKILL)
    assert "at scst step" in vrcda(*arguments).err
    assert_same(tmp_path, expected)
    assert not half_written()
