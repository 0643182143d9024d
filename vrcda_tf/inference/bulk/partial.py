"""The captions of an unfinished job, kept in `FILE.partial` so that the same command resumes it.

The first JSON line describes the model and its options, and each later one holds an image's captions.
"""

import contextlib
import json
import os
import pathlib
from collections.abc import Mapping
from typing import Any

from tfrecords_tools.io import files, storage
from tfrecords_tools.io.errors import require
from vrcda_tf.inference.bulk.sources import Ranked

_SAME_MODEL = 0.02  # How far one model's log-probability of one caption may differ between two machines.


class PartialResults:
    """Reads what an earlier job left, and adds to it.

    Args:
        out: The file that the job will write. For a remote one, the partial file is in the current folder.
        settings: The options that the captions depend on.
        probe: The model's log-probability for a fixed input. It tells retrained weights from the same ones.
    """

    def __init__(self, out: str, settings: Mapping[str, Any], probe: float) -> None:
        self.path = f"{os.path.basename(out) if files.is_remote(out) else out}.partial"
        header, *rows = self._read() or [{}]
        require(
            not rows or (header.get("settings") == settings and abs(header["probe"] - probe) < _SAME_MODEL),
            f"{self.path} holds captions from another model or other options. Run the command that began it "
            "to finish it, or remove that file to start again.",
        )
        self.done: dict[str, Ranked] = {row["key"]: list(map(tuple, row["captions"])) for row in rows}
        lines = [{"settings": settings, "probe": probe}, *rows]  # Written anew, without any half line.
        storage.write_bytes(self.path, "".join(json.dumps(line) + "\n" for line in lines).encode())

    def add(self, key: str, ranked: Ranked) -> None:
        with open(self.path, "a") as file:
            file.write(json.dumps({"key": key, "captions": ranked}) + "\n")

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
