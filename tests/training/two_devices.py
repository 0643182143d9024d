"""Runs `vrcda train` on two logical CPUs, and then checks that they draw different samples."""

import sys

import tensorflow as tf

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)


def spread_of_samples():
    """Gives both replicas the same batch. Is (x − y)² for the two log-probabilities of their samples."""
    from tests import tiny
    from vrcda_tf.runs import weights
    from vrcda_tf.runs.settings import Training
    from vrcda_tf.training.devices import Devices, Hardware
    from vrcda_tf.training.objectives import SelfCritical
    from vrcda_tf.training.optimizer import Optimizer
    from vrcda_tf.training.steps import Steps

    devices = Devices(Hardware(strategy="mirrored", xla=False))
    with devices.strategy.scope():
        model = tiny.make_model("updown", dropout=0, output_dropout=0)
        optimizer = Optimizer(weights.named(model), Training())

    def objective(batch, noise, done):
        x = tf.reduce_sum(SelfCritical(model, Training(), None).sample(batch, noise)[1])
        return x, {"captions": 1.0, "sum": x, "squares": x * x}

    same = tf.data.Dataset.from_tensors(tiny.make_batch()).repeat()
    batches = iter(devices.strategy.distribute_datasets_from_function(lambda _: same))
    totals = Steps(objective, optimizer, devices, "any")(batches, [(0, 0.0, 0.0)], stop=False)
    return float(2 * totals["squares"] - totals["sum"] ** 2)


if __name__ == "__main__":
    from vrcda_tf.cli.main import main

    assert main(sys.argv[1:]) == 0
    assert spread_of_samples() > 0.1
