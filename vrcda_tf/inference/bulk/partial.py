"""The captions of an unfinished job, kept in `FILE.partial` so that the same command resumes it.

The first JSON line describes the model and its options, and each later one holds an image's captions.
"""

import contextlib
import json
import os
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any, Self

import filelock

from tfrecords_tools.io import files, storage
from tfrecords_tools.io.errors import UserError, require
from vrcda_tf.inference.caption import Ranked

_SAME_MODEL = 0.02  # How far one model's log-probability of one caption may differ between two machines.


class PartialResults:
    """Reads what an earlier job left, and adds to it.

    Args:
        path: The partial file.
        identity: The flags as `settings`, the `model`'s own settings, and as `probe` its log-probability for
            a fixed input, which tells retrained weights from the same ones.
    """

    def __init__(self, path: str, identity: Mapping[str, Any]) -> None:
        self.path, self._identity = path, identity
        header, *rows = self._read() or [{}]
        require(
            not rows or self.is_of(header),
            f"{self.path} holds captions from another model or other options. Run the command that began it "
            "to finish it, or remove that file to start again.",
        )
        self.done = {
            row["key"]: Ranked([*map(tuple, row["captions"])], row.get("confidence")) for row in rows
        }
        lines = [identity, *rows]  # Written anew, without any half line.
        storage.write_bytes(self.path, "".join(json.dumps(line) + "\n" for line in lines).encode())

    @classmethod
    @contextlib.contextmanager
    def locked(cls, out: str, identity: Mapping[str, Any]) -> Iterator[Self]:
        """The partial file of `out`, for one job at a time. A remote file's is in the current folder."""
        path = f"{os.path.basename(out) if files.is_remote(out) else out}.partial"
        try:
            held = filelock.FileLock(f"{path}.lock").acquire(timeout=0)
        except filelock.Timeout:
            raise UserError(f"Another job is writing {out}. Wait for it, or give another --out.") from None
        with held:
            try:
                yield cls(path, identity)
            finally:
                files.remove(f"{path}.lock")

    def is_of(self, identity: Mapping[str, Any]) -> bool:
        """Whether a model is the one whose captions these are."""
        settings = {key: value for key, value in identity.items() if key != "probe"}
        is_alike = all(self._identity.get(key) == value for key, value in settings.items())
        return is_alike and abs(identity["probe"] - self._identity["probe"]) < _SAME_MODEL

    def add(self, key: str, ranked: Ranked) -> None:
        row = {"key": key, "captions": ranked.n_best, "confidence": ranked.confidence}
        with open(self.path, "a") as file:
            file.write(json.dumps(row) + "\n")

    def remove(self) -> None:
        files.remove(self.path)

    def _read(self) -> list[dict[str, Any]]:
        content = pathlib.Path(self.path).read_bytes() if os.path.exists(self.path) else b""
        require(
            content.startswith(b'{"settings"') or not content,
            f"{self.path} exists, and `vrcda caption` did not write it. Remove it, or give another --out.",
        )
        lines = []
        with contextlib.suppress(ValueError):  # A job that was killed may have left half a line.
            for line in content.splitlines():
                lines.append(json.loads(line))
        return lines
