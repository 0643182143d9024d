"""However a batch is split, the weights are those of one device."""

import json
import signal
import socket

import pytest
import tensorflow as tf

from tests import tiny
from tests.training.runs import (
    BOTH_PHASES,
    STILL,
    assert_same,
    command,
    finish,
    saved_step,
    start,
    wait_until,
)
from vrcda_tf.runs import weights
from vrcda_tf.runs.run import Run
from vrcda_tf.runs.settings import Training
from vrcda_tf.training.devices import Devices, Hardware
from vrcda_tf.training.objectives import SelfCritical
from vrcda_tf.training.optimizer import Optimizer
from vrcda_tf.training.reward import Reward
from vrcda_tf.training.steps import Steps


def start_workers(*commands):
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        cluster = {"worker": [f"127.0.0.1:{free.getsockname()[1]}" for free in (one, other)]}
    return [
        start(arguments, TF_CONFIG=json.dumps({"cluster": cluster, "task": {"type": "worker", "index": n}}))
        for n, arguments in enumerate(commands)
    ]


def test_accumulation_and_several_steps_a_call(vrcda, tiny_data, unbroken, tmp_path):
    vrcda(*command(tiny_data, tmp_path, *STILL, "--accumulate=2", "--steps_per_call=3"))
    assert_same(tmp_path, unbroken(*STILL), 1e-5)


@pytest.mark.parametrize("xla", ["--noxla", pytest.param("--xla", marks=pytest.mark.slow)])
def test_two_devices_train_vrcda_with_adam_and_scst_as_one_does(tiny_data, unbroken, tmp_path, xla):
    """Two replicas draw the dropout masks and the samples that two passes on one device draw."""
    flags = "--model=vrcda", "--optimizer=adam", "--xe_epochs=1", "--scst_epochs=1", "--batch_size=16", xla
    process = start(command(tiny_data, tmp_path, *flags, "--strategy=mirrored"), "tests.training.two_devices")
    expected = unbroken(*flags, "--accumulate=2")
    assert "as 2 replicas" in finish(process)
    assert expected.history()[1]["reward"] > 0
    assert_same(tmp_path, expected, 1e-5)


@pytest.mark.slow
def test_both_steps_and_validation_trace_under_tpu_strategy(tiny_data):
    printed = finish(start([tiny_data.path, "vrcda_onlstm"], "tests.training.stub_tpu"))
    found = json.loads(printed.splitlines()[-1])
    assert found.pop("policy") == "mixed_bfloat16"
    assert list(found) == ["xe", "scst", "validation"]
    for name, ops in found.items():
        assert "TPUReplicateMetadata" in ops and not {"PyFunc", "EagerPyFunc"} & set(ops)
        assert name == "validation" or "CrossReplicaSum" in ops


def test_deterministic_turns_on_op_determinism(monkeypatch):
    calls = []
    monkeypatch.setattr(tf.config.experimental, "enable_op_determinism", lambda: calls.append(True))
    for flag in (False, True):
        Devices(Hardware(deterministic=flag))
        assert len(calls) == flag


def test_two_workers_of_which_only_the_chief_writes(tiny_data, unbroken, tmp_path):
    workers = start_workers(*(command(tiny_data, tmp_path / name, *STILL) for name in ("chief", "other")))
    chief, _ = map(finish, workers)
    assert "as 2 replicas" in chief
    assert_same(tmp_path / "chief", unbroken(*STILL), 1e-5)
    assert not (tmp_path / "other").exists()


@pytest.mark.slow
def test_two_workers_resume_after_one_dies_or_is_told_to_stop(tiny_data, tmp_path):
    def both(name):
        return start_workers(*[command(tiny_data, tmp_path / name, *BOTH_PHASES, "--scst_epochs=6")] * 2)

    [*map(finish, both("unbroken"))]
    chief, other = both("broken")
    wait_until(lambda: saved_step(tmp_path / "broken") >= 3, chief)
    other.kill()
    finish(other, -signal.SIGKILL)
    assert "Start all the workers again" in finish(chief, 1)
    chief, other = both("broken")
    wait_until(lambda: saved_step(tmp_path / "broken") >= 18, chief)
    other.terminate()
    assert "Saved at scst step" in finish(chief, 128 + signal.SIGTERM)
    finish(other, 128 + signal.SIGTERM)
    [*map(finish, both("broken"))]
    assert_same(tmp_path / "broken", Run.open(tmp_path / "unbroken"))


def test_the_whole_scst_step_compiles_in_bfloat16_with_static_shapes():
    devices, batch = Devices(Hardware(precision="bfloat16")), tiny.make_batch()
    model, settings = tiny.make_model(dtype=devices.policy), Training(baseline="greedy")
    reward = Reward.of(tf.ragged.boolean_mask(batch.captions, batch.caption_mask))
    steps = Steps(
        SelfCritical(model, settings, reward), Optimizer(weights.named(model), settings), devices, ""
    )
    arguments = batch, tf.constant(0), tf.constant(0.0)
    program = steps.gradients.experimental_get_compiler_ir(*arguments)("hlo")
    assert "bf16[" in program
    assert not [word for word in ("[<=", ",<=", "callback", "is_host_transfer") if word in program]
    gradients, totals = steps.gradients(*arguments)
    assert totals["reward"] > 0
    assert 0 < tf.linalg.global_norm([*gradients.values()]) < 1e4


def test_the_check_trains_both_phases_and_compares_them(vrcda, monkeypatch):
    from vrcda_tf.training import device_check

    printed = vrcda("check", "--noxla").out
    assert "The results agree" in printed and "scst steps a second" in printed
    results = iter([{phase: device_check.Phase(value, 1) for phase in ("xe", "scst")} for value in (1.1, 1)])
    monkeypatch.setattr(device_check, "_train", lambda _: next(results))
    assert "The results of xe differ" in vrcda("check", status=1).err
