"""GPUs are stood in for by mocks of TensorFlow's own lists."""

import pytest
import tensorflow as tf

from tfrecords_tools import devices
from tfrecords_tools.io import gpu


@pytest.fixture
def two_gpus(monkeypatch):
    for name in ("list_physical_devices", "get_visible_devices"):
        monkeypatch.setattr(tf.config, name, lambda kind: ["gpu0", "gpu1"])
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda device: {"device_name": "A100"})


def test_gpus_are_named_and_counted(two_gpus):
    assert (devices.describe(), devices.describe(max_gpus=1)) == ("2 GPUs (A100)", "1 GPU (A100)")
    assert devices.unused_gpu_warning() is None


def test_memory_growth_is_asked_of_each_gpu_even_if_one_has_started(two_gpus, monkeypatch):
    asked = []

    def set_memory_growth(*arguments):
        asked.append(arguments)
        raise RuntimeError("Physical devices cannot be modified after being initialized")

    monkeypatch.setattr(tf.config.experimental, "set_memory_growth", set_memory_growth)
    devices.enable_memory_growth()
    assert asked == [("gpu0", True), ("gpu1", True)]


def test_a_gpu_that_tensorflow_lacks_is_warned_of_unless_it_was_hidden(tmp_path, monkeypatch):
    for name in ("list_physical_devices", "get_visible_devices"):
        monkeypatch.setattr(tf.config, name, lambda kind: [])
    monkeypatch.setattr(gpu, "NVIDIA_DEVICE_FILES", str(tmp_path / "nvidia[0-9]*"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert devices.unused_gpu_warning() is None
    (tmp_path / "nvidia0").touch()
    assert "tensorflow[and-cuda]" in devices.unused_gpu_warning()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert devices.unused_gpu_warning() is None
