"""The version that the local server answers with. As in TF Serving, that is the newest."""

import gc
import os
import sys
import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from vrcda_tf.exporting import deployment
from vrcda_tf.inference import export_folder, loading
from vrcda_tf.inference.export_folder import Export
from vrcda_tf.inference.servable import Servable
from vrcda_tf.runs.run import Checkpoint

POLL_SECONDS = 1.0


class Version(NamedTuple):
    number: int
    servable: Servable


class Versions:
    """A request keeps the `current` that it began with, so a change drops none."""

    def __init__(
        self, location: loading.Location, options: Mapping[str, Any], checkpoint: Checkpoint = "best"
    ) -> None:
        self._options, self._checkpoint = options, checkpoint
        self._ended: dict[int, str] = {}  # Why each other version is not served: "" if it was replaced.
        self._broken: dict[int, Any] = {}  # What a version's files were when it failed to load.
        paths = loading.locate(location)
        found = export_folder.versions(paths[0]) if len(paths) == 1 else {}
        self._export_dir = paths[0] if found else None
        if found:
            self.current = self._load(max(found), found[max(found)])
        else:
            name = os.path.basename(paths[0].rstrip("/"))
            self.current = self._load(int(name) if name.isdecimal() and Export.exists(paths[0]) else 1, paths)

    def statuses(self) -> list[dict[str, Any]]:
        """As TF Serving lists them, the newest first."""
        current = self.current.number
        return [
            {
                "version": str(number),
                "state": "AVAILABLE" if number == current else "END",
                "status": {"error_code": "UNKNOWN" if error else "OK", "error_message": error},
            }
            for number, error in sorted((self._ended | {current: ""}).items(), reverse=True)
        ]

    def watch(self, stopped: threading.Event) -> None:
        while self._export_dir and not stopped.wait(POLL_SECONDS):
            try:
                self.refresh(self._export_dir)
            except (OSError, tf.errors.OpError):  # A folder went while it was being listed.
                continue

    def refresh(self, export_dir: str) -> None:
        """Moves to the newest version that loads. A broken one is tried again when its files change."""
        for number, path in sorted(export_folder.versions(export_dir).items(), reverse=True):
            if number == self.current.number:
                return
            if self._broken.get(number) == (files := _files(path)):
                continue
            try:
                version = self._load(number, path)
            except Exception as error:  # Whatever is wrong with it, the current one goes on serving.
                self._broken[number] = files
                self._ended = self._ended | {number: str(error)}
                print(f"Version {number} is not served: {error}", file=sys.stderr)
                continue
            self._ended = self._ended | {self.current.number: ""}
            self.current = version
            print(f"Serving version {number}.", file=sys.stderr)
            gc.collect()  # A loaded graph holds cycles.
            return

    def _load(self, number: int, location: loading.Location) -> Version:
        servable = loading.load(location, self._options, self._checkpoint)
        examples = deployment.examples(servable.takes_photos, servable.regions, servable.channels)
        for signature, example in examples.items():
            servable.predict(signature, [example])
        return Version(number, servable)


def _files(folder: str) -> dict[str, tuple[int, int]]:
    stats = {name: tf.io.gfile.stat(os.path.join(folder, name)) for name in export_folder.files(folder)}
    return {name: (stat.length, stat.mtime_nsec) for name, stat in stats.items()}
