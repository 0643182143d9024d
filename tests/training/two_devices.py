"""Runs `vrcda` on two logical CPUs, which must be set up before TensorFlow does anything else."""

import sys

import tensorflow as tf

from vrcda_tf.cli.main import main


def split_the_cpu():
    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
    )


if __name__ == "__main__":
    split_the_cpu()
    sys.exit(main(sys.argv[1:]))
