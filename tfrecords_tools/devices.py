"""The devices that TensorFlow finds: their set-up, their names, and GPUs that it could not load."""

import collections
import contextlib
import os

import tensorflow as tf

from tfrecords_tools.io import gpu
from tfrecords_tools.io.process import cores
from tfrecords_tools.io.terminal import quantity


def enable_memory_growth() -> None:
    """Makes TensorFlow take GPU memory as it needs it, not all at once. Call it before the first op."""
    for device in tf.config.list_physical_devices("GPU"):
        # Once a program has started its GPUs or split them into logical devices, its own choice stands.
        with contextlib.suppress(RuntimeError, ValueError):
            tf.config.experimental.set_memory_growth(device, True)


def reuse_cpu_memory() -> None:
    """Makes TensorFlow keep the CPU memory that it frees. Call it before the first op.

    A training step otherwise gets its buffers from the system anew, and spends a sixth of its time on that.
    """
    os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")


def has_accelerator() -> bool:
    return any(device.device_type in ("GPU", "TPU") for device in tf.config.get_visible_devices())


def describe(max_gpus: int | None = None) -> str:
    """Names the visible GPUs, or else the CPU.

    Args:
        max_gpus: How many of the GPUs the caller uses. By default, all.

    Returns:
        A phrase such as "2 GPUs (NVIDIA A100)" or "the CPU (8 cores)".
    """
    gpus = tf.config.get_visible_devices("GPU")[:max_gpus]
    models = collections.Counter(
        tf.config.experimental.get_device_details(one).get("device_name", "unknown model") for one in gpus
    )
    counted = [f"{quantity(count, 'GPU')} ({model})" for model, count in models.items()]
    return " and ".join(counted) or f"the CPU ({quantity(cores(), 'core')})"


def unused_gpu_warning() -> str | None:
    """A warning if the machine has an NVIDIA GPU that TensorFlow could not load, and otherwise None."""
    if gpu.is_usable() or tf.config.list_physical_devices("GPU") or not gpu.has_nvidia_card():
        return None
    return (
        "Warning: this machine has an NVIDIA GPU, but TensorFlow could not load it, so the CPU is used. "
        f"Install CUDA's libraries with `pip install 'tensorflow[and-cuda]=={tf.__version__}'`. "
        "--verbose shows TensorFlow's own reason."
    )
