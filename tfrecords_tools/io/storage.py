"""The files that vrcda stores: whole writes, digests, JSON and manifests, on local or remote storage."""

import contextlib
import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from typing import IO, Any

from tfrecords_tools.io import files
from tfrecords_tools.io.errors import UserError, require

UNFINISHED = ".unfinished"


def read_json(path: str) -> Any:
    content = files.read_bytes(path)
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is damaged ({error}). Restore it from a copy.") from None


@contextlib.contextmanager
def writing(path: str) -> Iterator[IO[bytes]]:
    """Opens a binary file that appears whole or not at all, and makes its folder.

    Raises:
        OSError: If it cannot be written, as on a full disk. The error's `filename` is `path`.
    """
    path = os.fspath(path)
    files.make_folder(os.path.dirname(path))
    folder, name = os.path.split(path)  # The name is cut, since a file system allows it 255 bytes.
    scratch = os.path.join(folder, f"{name[:50]}.{uuid.uuid4().hex}{UNFINISHED}")
    try:
        with files.create(scratch) as file:
            yield file
        files.rename(scratch, path)
    except OSError as error:
        if error.errno and error.filename in (None, scratch):
            raise OSError(error.errno, error.strerror, path) from error
        raise
    finally:
        files.remove(scratch)


def write_bytes(path: str, content: bytes) -> None:
    with writing(path) as file:
        file.write(content)


def write_json(path: str, value: Any) -> None:
    write_bytes(path, json.dumps(value, ensure_ascii=False, indent=1).encode() + b"\n")


def read_manifest(path: str, newest_version: int) -> dict[str, Any]:
    """Reads a folder's manifest, and refuses one that a later release wrote."""
    manifest = read_json(path)
    version = manifest.get("format_version") if isinstance(manifest, dict) else None
    if not isinstance(version, int):
        raise UserError(f"{path} has no format_version, so vrcda did not write it.")
    require(version <= newest_version, f"{path} has format {version}, from a newer vrcda. Upgrade vrcda.")
    return manifest


def require_empty(folder: str, flag: str) -> None:
    """Refuses an output folder that already holds something."""
    if not files.exists(folder):
        return
    require(files.is_folder(folder), f"{folder} is a file. Give {flag} a new or empty folder.")
    held = [name for name in files.listdir(folder) if not name.endswith(UNFINISHED)]
    require(
        not held, f"{folder} holds other files ({', '.join(held[:3])}). Give {flag} a new or empty folder."
    )


def short_digest(content: bytes) -> str:
    """The first 16 hex digits of SHA-256. Folders store these, so the form must not change."""
    return hashlib.sha256(content).hexdigest()[:16]
