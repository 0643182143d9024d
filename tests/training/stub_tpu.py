"""Traces both training steps and validation under the real `TPUStrategy`, whose cores are two logical CPUs.

`python -m tests.training.stub_tpu DATA_DIR MODEL [TUNED_BLOCKS]` prints the ops of each graph. Nothing can be
executed without a TPU, and the resolver is a stub that makes no network call.
"""

import itertools
import json
import sys
import types
from unittest import mock

import numpy as np
import tensorflow as tf

from tests.training.two_devices import split_the_cpu
from vrcda_tf.runs.settings import Hardware
from vrcda_tf.training import devices, trainer
from vrcda_tf.training.plan import plan
from vrcda_tf.training.progress import Progress

HOST = "/job:localhost/replica:0/task:0"


def stub_strategy():
    cores = [types.SimpleNamespace(name=f"{HOST}/device:TPU:{n}") for n in range(2)]
    metadata = types.SimpleNamespace(
        devices=cores, num_cores=2, num_hosts=1, num_of_cores_per_host=2, topology=None
    )
    strategy = tf.distribute.TPUStrategy(types.SimpleNamespace(get_tpu_system_metadata=lambda: metadata))
    cpus = [f"{HOST}/device:CPU:{n}" for n in range(2)]
    strategy.extended._tpu_devices = np.array([[cpu] for cpu in cpus], object)
    strategy.extended._device_input_worker_devices = {cpus[0]: cpus}
    return strategy


def op_types(function):
    graph = function.graph.as_graph_def()
    return sorted(
        {node.op for node in itertools.chain(graph.node, *(f.node_def for f in graph.library.function))}
    )


def trace(data_dir, model, tuned_blocks="0"):
    with mock.patch.object(devices, "_strategy", return_value=stub_strategy()):
        tpu = devices.Devices(Hardware(tpu="stub", steps_per_call=2))
    sizes = {"width": 8, "chunk": 2, "heads": 2, "depth": 1, "max_words": 5}
    given = {"model": model, "baseline": "greedy", "tune_encoder": int(tuned_blocks), **sizes}
    own = trainer.Trainer(plan([data_dir], "unused", given | {"batch_size": 10}), tpu)
    run = own.run
    found = {"policy": own.model.dtype_policy.name}
    for phase in ("xe", "scst"):
        steps, _ = own.steps(phase)
        batches = own.batches(own.training_set(phase), Progress(phase))
        schedule = tf.constant(2), tf.constant([0, 1]), *[tf.zeros([2])] * 3, tf.constant(0.0)
        found[phase] = op_types(steps._run.get_concrete_function(batches, *schedule))

    forward = trainer.Validation(own.model, run.vocabulary, own.data, tpu, own.tuning).forward
    size = own.data.main.pixel_size
    arrays = (
        np.zeros((4, *size, 3), "f4") if own.tuning else np.zeros((4, run.regions, run.channels), "f2"),
        np.ones((4, run.regions), bool),
        np.zeros(4, "i4"),
        np.zeros((4, 3, run.config.steps + 1), "i4"),
        np.ones((4, 3, run.config.steps + 1), bool),
    )
    found["validation"] = op_types(forward.function.get_concrete_function(forward.shares(*arrays)))
    return found


if __name__ == "__main__":
    split_the_cpu()
    print(json.dumps(trace(*sys.argv[1:])))
