"""Hides what TensorFlow prints as it loads, whenever a command comes to import it."""

import contextlib
import importlib.abc
import importlib.machinery
import logging
import os
import sys
import types
import warnings
from collections.abc import Iterator

from tfrecords_tools.io import process


@contextlib.contextmanager
def hide_start_up_noise() -> Iterator[None]:
    """Within this block TensorFlow loads silently, and its later warnings are turned off."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    warnings.filterwarnings("ignore", module="keras|tensorflow|google|PIL")
    _log_errors_only()
    sys.meta_path.insert(0, finder := _SilentTensorFlow())
    process.is_command.set()
    try:
        yield
    finally:
        process.is_command.clear()
        sys.meta_path.remove(finder)


class _SilentTensorFlow(importlib.abc.MetaPathFinder):
    """Closes standard error while TensorFlow is imported, since it logs before it reads any setting."""

    def find_spec(self, name: str, *_: object, **__: object) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name) if name == "tensorflow" else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_silently(module: types.ModuleType) -> None:
                with process.hidden_native_logs():
                    execute(module)
                _log_errors_only()

            spec.loader.exec_module = execute_silently  # type: ignore[method-assign]
        return spec


def _log_errors_only() -> None:
    for library in ("tensorflow", "absl"):
        logging.getLogger(library).setLevel(logging.ERROR)
