"""The version that the local server answers with. It is the newest that loads."""

import gc
import os
import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

from tfrecords_tools.encoders import EncoderPrecision
from tfrecords_tools.io import files
from tfrecords_tools.io.errors import UserError
from tfrecords_tools.io.terminal import log
from vrcda_tf.inference import export_folder, loading
from vrcda_tf.inference.export_folder import Export
from vrcda_tf.inference.servable import Servable
from vrcda_tf.runs.settings import Checkpoint

POLL_SECONDS = 1.0


class Version(NamedTuple):
    number: int
    servable: Servable
    stamps: Any = None  # What its files were when it was loaded.


class Versions:
    """A request keeps the `current` that it began with, so a change drops none."""

    def __init__(
        self,
        location: loading.Location,
        options: Mapping[str, Any],
        checkpoint: Checkpoint = "best",
        encoder_precision: EncoderPrecision | None = None,
        names: str | None = None,
    ) -> None:
        """Loads the first model to serve. The arguments are those of `loading.load`."""
        self._settings = (options, checkpoint, encoder_precision, names)
        self._ended: dict[int, str] = {}  # Why each other version is not served: "" if it was replaced.
        self._broken: dict[int, Any] = {}  # What a version's files were when it failed to load.
        paths = loading.locate(location)
        found = export_folder.versions(paths[0]) if len(paths) == 1 else {}
        self._export_dir = paths[0] if found else None
        if found:
            self.current = self._load_first(found)
        else:
            name = os.path.basename(paths[0].rstrip("/"))
            self.current = self._load(int(name) if name.isdecimal() and Export.exists(paths[0]) else 1, paths)

    def statuses(self) -> list[dict[str, Any]]:
        """As TF Serving lists them, the newest first. A cause does not give the folder away."""
        current, folder = self.current.number, os.path.join(self._export_dir or "", "")
        return [
            {
                "version": str(number),
                "state": "AVAILABLE" if number == current else "END",
                "status": {
                    "error_code": "UNKNOWN" if error else "OK",
                    "error_message": error.replace(folder, ""),
                },
            }
            for number, error in sorted((self._ended | {current: ""}).items(), reverse=True)
        ]

    def watch(self, stopped: threading.Event) -> None:
        while self._export_dir and not stopped.wait(POLL_SECONDS):
            try:
                self.refresh(self._export_dir)
            except OSError:  # A folder went while it was being listed.
                continue

    def refresh(self, export_dir: str) -> None:
        """Moves to the newest version that loads. Any version is loaded again when its files change."""
        for number, path in sorted(export_folder.versions(export_dir).items(), reverse=True):
            is_current, stamps = number == self.current.number, _stamps(path)
            if is_current and stamps in (self.current.stamps, self._broken.get(number)):
                return
            if self._broken.get(number) == stamps:
                continue
            if version := self._try(number, path):
                self._ended = self._ended | {self.current.number: ""}
                self.current = version
                log.info(f"Serving version {number}.")
                gc.collect()  # A loaded graph holds cycles.
                return
            self._tell_of_failure(number)
            if is_current:  # Its files are being replaced, and the loaded copy still serves.
                return

    def _load_first(self, found: Mapping[int, str]) -> Version:
        for number, path in sorted(found.items(), reverse=True):
            if version := self._try(number, path):
                for newer in self._ended:
                    self._tell_of_failure(newer)
                return version
        raise UserError(self._ended[max(found)])  # Told once, since a wrong option fails every version alike.

    def _try(self, number: int, path: str) -> Version | None:
        """The version, or None if it does not load. Its status then has the cause."""
        stamps = _stamps(path)
        try:
            return self._load(number, path)._replace(stamps=stamps)
        except Exception as error:  # Whatever is wrong with it, another version may serve.
            cause = str(error) if isinstance(error, UserError) else f"{path} does not load: {error}"
            self._broken[number] = stamps
            self._ended = self._ended | {number: cause}
            return None

    def _tell_of_failure(self, number: int) -> None:
        log.info(f"Version {number} is not served: {self._ended[number]}")

    def _load(self, number: int, location: loading.Location) -> Version:
        servable = loading.load(location, *self._settings)
        servable.warm_up()
        return Version(number, servable)


def _stamps(folder: str) -> dict[str, tuple[int, int]]:
    """Each file's size and the time of its last change."""
    paths = [os.path.join(folder, name) for name in files.walk(folder)]
    return {path: (files.size(path), files.modified(path)) for path in paths if files.exists(path)}
