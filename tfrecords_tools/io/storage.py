"""Stored files and folders, all through `tf.io.gfile` so that `gs://` paths work."""

import contextlib
import json
import os
import uuid
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from tfrecords_tools.io.errors import UserError, require

UNFINISHED = ".unfinished"


def read_json(path: str) -> Any:
    try:
        with tf.io.gfile.GFile(path, "rb") as file:
            return json.loads(file.read())
    except tf.errors.NotFoundError:
        raise UserError(f"{path} does not exist.") from None
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Restore it from a copy.") from None


@contextlib.contextmanager
def writing(path: str) -> Iterator[tf.io.gfile.GFile]:
    """Opens a file that appears whole or not at all, and makes its folder."""
    tf.io.gfile.makedirs(os.path.dirname(path) or ".")
    scratch = f"{path}.{uuid.uuid4().hex}{UNFINISHED}"
    try:
        with tf.io.gfile.GFile(scratch, "wb") as file:
            yield file
        tf.io.gfile.rename(scratch, path, overwrite=True)
    finally:
        if tf.io.gfile.exists(scratch):
            tf.io.gfile.remove(scratch)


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
    if not tf.io.gfile.exists(folder):
        return
    require(tf.io.gfile.isdir(folder), f"{folder} is a file. Give {flag} a new or empty folder.")
    held = sorted(name for name in tf.io.gfile.listdir(folder) if not name.endswith(UNFINISHED))
    require(
        not held, f"{folder} holds other files ({', '.join(held[:3])}). Give {flag} a new or empty folder."
    )
