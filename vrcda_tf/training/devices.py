"""Which devices train, and how."""

import functools
import json
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfrecords_tools import devices
from tfrecords_tools.io.errors import UserError
from tfrecords_tools.io.terminal import log
from vrcda_tf.runs.settings import Hardware


class Devices:
    """A `tf.distribute` strategy, and the few things that training asks of it."""

    def __init__(self, hardware: Hardware, strategy: tf.distribute.Strategy | None = None) -> None:
        devices.enable_memory_growth()
        on_cpu = not (hardware.tpu or devices.has_accelerator())
        if on_cpu:
            devices.reuse_cpu_memory()
        if hardware.deterministic:
            tf.config.experimental.enable_op_determinism()
        self.hardware, self.strategy = hardware, strategy or _strategy(hardware.strategy, hardware.tpu)
        # Each call waits for the device and plots a point, which would starve a fast one.
        self.steps_per_call = hardware.steps_per_call or (1 if on_cpu else 20)
        self.replicas = self.strategy.num_replicas_in_sync
        self.several_workers = isinstance(self.strategy, tf.distribute.MultiWorkerMirroredStrategy)
        self.is_chief = not self.several_workers or self.strategy.extended.should_checkpoint
        if not self.is_chief:  # The chief worker speaks for all.
            log.setLevel("WARNING")
        self.compile = functools.partial(tf.function, jit_compile=hardware.xla, autograph=False)

    @property
    def policy(self) -> str:
        """The Keras dtype policy. Weights stay in float32."""
        gpus = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
        oldest = min((gpu.get("compute_capability", (0,)) for gpu in gpus), default=(0,))
        suits = self.hardware.precision == "auto" and (self.hardware.tpu or oldest >= (8,))
        return "mixed_bfloat16" if suits or self.hardware.precision == "bfloat16" else "float32"

    def describe(self) -> str:
        """A phrase such as "2 GPUs (NVIDIA A100), as 2 replicas, in mixed_bfloat16"."""
        name = f"the TPU {self.hardware.tpu}" if self.hardware.tpu else devices.describe()
        workers = " on this worker" if self.several_workers else ""
        replicas = f", as {self.replicas} replicas" if self.replicas > 1 else ""
        return f"{name}{workers}{replicas}, in {self.policy}"

    def distribute(self, function: Callable[..., Any]) -> "DistributedFunction":
        return DistributedFunction(self.strategy, function)

    def barrier(self) -> None:
        """Waits for every worker."""
        self.agree(0)

    def agree(self, number: int) -> bool:
        """Waits for every worker, and says whether all came with the same number."""
        return len(set(self.distribute(tf.identity)(np.full(self.replicas, number, np.float32)))) == 1


class DistributedFunction:
    """Calls a function with a share of the rows on each replica. Every worker gets all results, in order."""

    def __init__(self, strategy: tf.distribute.Strategy, function: Callable[..., Any]) -> None:
        def run(shares: Any) -> Any:
            # Given a compiled function itself, the strategy would compile all its replicas as one.
            results = strategy.run(lambda *own: function(*own), shares)
            return tf.nest.map_structure(lambda result: strategy.gather(result, axis=0), results)

        self._strategy, self.function = strategy, tf.function(run, autograph=False)

    def __call__(self, *arrays: np.ndarray) -> Any:
        return tf.nest.map_structure(np.asarray, self.function(self.shares(*arrays)))

    def shares(self, *arrays: np.ndarray) -> Any:
        def share(context: tf.distribute.experimental.ValueContext) -> tuple[tf.Tensor, ...]:
            own, replicas = context.replica_id_in_sync_group, context.num_replicas_in_sync
            return tuple(tf.constant(np.split(array, replicas)[own]) for array in arrays)

        return self._strategy.experimental_distribute_values_from_function(share)


@functools.cache  # Two strategies in one process would mix up their collective ops.
def _strategy(name: str, tpu: str | None) -> tf.distribute.Strategy:
    if tpu:
        try:
            resolver = tf.distribute.cluster_resolver.TPUClusterResolver.connect(tpu)
        except (ValueError, RuntimeError, tf.errors.OpError) as error:
            raise UserError(f"Could not use --tpu={tpu}: {error}\nSee docs/devices.md.") from None
        return tf.distribute.TPUStrategy(resolver)
    if name == "multi_worker" or (name == "auto" and os.environ.get("TF_CONFIG")):
        try:
            config = json.loads(os.environ["TF_CONFIG"])
            config["cluster"][config["task"]["type"]][config["task"]["index"]]
        except (ValueError, LookupError, TypeError):
            raise UserError("Several workers need a TF_CONFIG with a cluster and a task in it.") from None
        return tf.distribute.MultiWorkerMirroredStrategy()
    gpus = tf.config.list_logical_devices("GPU")
    if name == "mirrored" or len(gpus) > 1:
        return tf.distribute.MirroredStrategy(gpus or tf.config.list_logical_devices("CPU"))
    return tf.distribute.get_strategy()
