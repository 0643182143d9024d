"""Whether TensorFlow can use a GPU. It takes seconds to load, so its answer is kept in the user's cache."""

import contextlib
import glob
import importlib.util
import os
import pathlib
import shutil
import sys

from tfrecords_tools.io import paths, storage

NVIDIA_DEVICE_FILES = "/dev/nvidia[0-9]*"  # Linux's driver makes one for each GPU.
WSL_DEVICE_FILE = "/dev/dxg"  # WSL 2 has this one in their place, for a GPU of any maker.
# These change when a driver or a system's CUDA libraries are installed.
_SYSTEM_FILES = ("/proc/driver/nvidia/version", "/etc/ld.so.cache")


def is_usable() -> bool:
    """Asks TensorFlow if it is loaded, or if the machine has a GPU that it has not yet been asked about."""
    if "tensorflow" not in sys.modules:
        if not (_device_files() and importlib.util.find_spec("tensorflow")):
            return False
        with contextlib.suppress(OSError, KeyError):
            return {b"yes": True, b"no": False}[pathlib.Path(_answer_path()).read_bytes()]
    import tensorflow as tf

    if _device_files():
        with contextlib.suppress(OSError):
            storage.write_bytes(_answer_path(), b"yes" if tf.config.list_physical_devices("GPU") else b"no")
    return bool(tf.config.get_visible_devices("GPU"))


def has_nvidia_card() -> bool:
    """Whether the machine has one that is not hidden from this process. TensorFlow may still not load it."""
    found = _device_files()
    return bool(shutil.which("nvidia-smi") if found == [WSL_DEVICE_FILE] else found)


def _device_files() -> list[str]:
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return [] if is_hidden else sorted(glob.glob(NVIDIA_DEVICE_FILES) + glob.glob(WSL_DEVICE_FILE))


def _answer_path() -> str:
    """Each set-up has its own answer, so TensorFlow is asked again after `pip install` brings CUDA."""
    spec = importlib.util.find_spec("tensorflow")
    assert spec and spec.origin
    site_packages = pathlib.Path(spec.origin).parents[1]
    setup = (
        _device_files(),
        sorted(path for name in ("tensorflow*", "nvidia*") for path in site_packages.glob(name)),
        [os.environ.get(name) for name in ("CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH")],
        [path.read_bytes() for path in map(pathlib.Path, _SYSTEM_FILES) if path.exists()],
    )
    return os.path.join(paths.cache_folder(), "gpu", storage.short_digest(repr(setup).encode()))
