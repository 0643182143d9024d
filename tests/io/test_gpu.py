"""Whether a GPU is usable. Each start of a program is a fresh process with a mock of TensorFlow."""

import os
import pathlib
import subprocess
import sys

import pytest

_PROGRAM = """
import sys
from tfrecords_tools.io import gpu
gpu.NVIDIA_DEVICE_FILES, gpu.WSL_DEVICE_FILE = "dev/nvidia[0-9]*", "dev/dxg"
print(gpu.is_usable(), "tensorflow" in sys.modules)
"""
_TENSORFLOW = """
import os
class config:
    list_physical_devices = get_visible_devices = lambda kind: ["GPU"] * os.path.exists("cuda")
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Gives the answer of a new process, and whether it loaded TensorFlow."""
    (tmp_path / "site/tensorflow").mkdir(parents=True)
    (tmp_path / "site/tensorflow/__init__.py").write_text(_TENSORFLOW)
    (tmp_path / "dev").mkdir()
    monkeypatch.setenv("PYTHONPATH", f"site{os.pathsep}{pathlib.Path(__file__).parents[2]}")
    monkeypatch.setenv("VRCDA_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def run(first=""):
        printed = subprocess.check_output([sys.executable, "-c", first + _PROGRAM], cwd=tmp_path, text=True)
        return [word == "True" for word in printed.split()]

    return run


@pytest.mark.parametrize("device", ["nvidia0", "dxg"])
def test_tensorflow_is_asked_once_and_again_after_cuda_is_installed(start, device, tmp_path, monkeypatch):
    assert start() == [False, False]
    (tmp_path / "dev" / device).touch()
    assert [start(), start()] == [[False, True], [False, False]]
    (tmp_path / "cuda").touch()
    (tmp_path / "site/nvidia_cudnn_cu12-9.0.dist-info").mkdir()
    assert [start(), start()] == [[True, True], [True, False]]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert start() == [False, False]


def test_a_loaded_tensorflow_has_the_last_word(start, tmp_path):
    (tmp_path / "cuda").touch()
    assert start("import tensorflow") == [True, True]
    (tmp_path / "dev/nvidia0").touch()
    assert start() == [True, True]
    (tmp_path / "cuda").unlink()
    assert [start("import tensorflow"), start()] == [[False, True], [False, False]]
