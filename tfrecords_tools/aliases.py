"""Keeps the import paths of version 0.1 working. An old path gives the very module that the new one does."""

import importlib
import importlib.abc
import importlib.machinery
import sys
import types
from collections.abc import Mapping

MOVED = {
    "tfrecords_tools.annotations.files": "tfrecords_tools.io.files",
    "tfrecords_tools.dataset": "tfrecords_tools.records.data_folder",
    "tfrecords_tools.errors": "tfrecords_tools.io.errors",
    "tfrecords_tools.photos": "tfrecords_tools.io.photos",
    "tfrecords_tools.pipeline": "tfrecords_tools.records.pipeline",
    "tfrecords_tools.schema": "tfrecords_tools.records.schema",
    "tfrecords_tools.storage": "tfrecords_tools.io.storage",
    "tfrecords_tools.vocabulary": "tfrecords_tools.text.vocabulary",
    "tfrecords_tools.writer": "tfrecords_tools.records.writer",
}


class Aliases(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """An import hook that resolves each old module name to its new one, when it is first imported."""

    def __init__(self, moved: Mapping[str, str]) -> None:
        self._moved = moved

    def find_spec(self, name: str, *_: object, **__: object) -> importlib.machinery.ModuleSpec | None:
        return importlib.machinery.ModuleSpec(name, self) if name in self._moved else None

    def exec_module(self, module: types.ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(self._moved[module.__name__])


sys.meta_path.insert(0, Aliases(MOVED))
