"""The checkpoints from which training resumes: the newest, and the one before it."""

import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfrecords_tools.io import files, storage
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.terminal import log

_NAME = re.compile(r"\d{10}\.npz")


class Checkpoints:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def paths(self) -> list[str]:
        """The newest first."""
        names = sorted(filter(_NAME.fullmatch, self._names()), reverse=True)
        return [os.path.join(self.folder, name) for name in names]

    def save(self, step: int, variables: Mapping[str, Any], note: Any) -> None:
        """Nothing is removed until the new checkpoint is whole."""
        from vrcda_tf.runs import weights

        path = os.path.join(self.folder, f"{step:010}.npz")
        weights.write(path, variables, note)
        kept = [other for other in self.paths() if other <= path][:2]
        for name in self._names():
            ours = _NAME.fullmatch(name) or name.endswith(storage.UNFINISHED)
            if ours and os.path.join(self.folder, name) not in kept:
                files.remove(os.path.join(self.folder, name))

    def newest(self) -> tuple[dict[str, np.ndarray], Any]:
        """The arrays and the note of the newest checkpoint that is whole."""
        from vrcda_tf.runs import weights

        paths = self.paths()
        require(paths, f"{self.folder} holds no checkpoint yet. Let `vrcda train` run for longer.")
        for path in paths:
            try:
                return weights.read(path)
            except weights.Damaged as error:
                log.info(f"{error} Going back to the checkpoint before it.")
        raise UserError(f"No checkpoint in {self.folder} is whole. Train into a new folder with --init_from.")

    def _names(self) -> list[str]:
        return files.listdir(self.folder) if files.is_folder(self.folder) else []
