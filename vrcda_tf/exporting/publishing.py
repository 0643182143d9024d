"""Adds a numbered version to an export folder, so that no server meets half of one."""

import contextlib
import fcntl
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator

from tfrecords_tools.io import files, storage
from tfrecords_tools.io.errors import require
from vrcda_tf.exporting import deployment
from vrcda_tf.inference import export_folder
from vrcda_tf.inference.export_folder import Export, Format


def require_export_dir(export_dir: str, kind: Format) -> None:
    """Refuses a folder that holds anything but exports in this format."""
    require(export_dir, "--export_dir is empty. Give a new folder, or one that holds earlier exports.")
    require(
        not Export.exists(export_dir), f"{export_dir} is one version. Give --export_dir the folder above it."
    )
    versions = export_folder.versions(export_dir)
    for path in versions.values():
        require(
            (other := export_folder.format_of(path)) == kind,
            f"{export_dir} holds exports in --format={other}. A server takes a folder's newest version "
            "whatever it is, so give each format an --export_dir of its own.",
        )
    if not versions and not set(deployment.CONFIGS) <= set(export_folder.names(export_dir)):
        storage.require_empty(export_dir, "--export_dir")


@contextlib.contextmanager
def staging(export_dir: str) -> Iterator[str]:
    """Yields an empty local folder in which to write a version, and clears away those of killed exports."""
    files.make_folder(export_dir)
    with contextlib.ExitStack() as stack:
        if files.is_remote(export_dir):
            _clear_unfinished(export_dir)
            scratch = stack.enter_context(tempfile.TemporaryDirectory())
        else:
            stack.enter_context(_sharing(export_dir))
            scratch = stack.enter_context(tempfile.TemporaryDirectory(storage.UNFINISHED, ".", export_dir))
        os.mkdir(staged := os.path.join(scratch, "version"))
        yield staged


def publish(staged: str, export_dir: str) -> str:
    """Makes a staged folder the next version, and returns that version's path."""
    return _upload(staged, export_dir) if files.is_remote(export_dir) else _rename(staged, export_dir)


@contextlib.contextmanager
def _sharing(export_dir: str) -> Iterator[None]:
    """Every running export holds a shared lock on the folder. One that finds itself alone clears up."""
    descriptor = os.open(export_dir, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # Another export is running, or the file system has no locks.
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _clear_unfinished(export_dir)
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield
    finally:
        os.close(descriptor)


def _clear_unfinished(export_dir: str) -> None:
    for name in export_folder.names(export_dir):
        if name.startswith(".") and name.endswith(storage.UNFINISHED):
            files.remove(os.path.join(export_dir, name))


def _next_version(export_dir: str) -> str:
    last = max((int(name) for name in export_folder.names(export_dir) if name.isdecimal()), default=0)
    return os.path.join(export_dir, str(last + 1))


def _rename(staged: str, export_dir: str) -> str:
    while True:
        path = _next_version(export_dir)
        try:
            os.rename(staged, path)
        except OSError:
            if not os.path.exists(path):  # If it does, another export has just taken the number.
                raise
        else:
            return path


def _upload(staged: str, export_dir: str) -> str:
    """An object store cannot rename a folder at once, and TF Serving loads any numbered folder that it sees.

    So the slow upload goes to a hidden folder, and only moves within the store happen in view. The graph and
    the manifest, by which loaders know a version, are moved last.
    """
    last = (export_folder.GRAPH, *export_folder.MANIFESTS.values())
    names = sorted(files.walk(staged), key=lambda name: last.index(name) if name in last else -1)
    hidden = os.path.join(export_dir, f".{uuid.uuid4().hex}{storage.UNFINISHED}")
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(files.remove, hidden)
        for name in names:
            files.make_folder(os.path.dirname(uploaded := os.path.join(hidden, name)))
            with open(os.path.join(staged, name), "rb") as source, files.create(uploaded) as target:
                shutil.copyfileobj(source, target)
        path = _next_version(export_dir)
        try:
            for name in names:
                files.make_folder(os.path.dirname(os.path.join(path, name)))
                files.rename(os.path.join(hidden, name), os.path.join(path, name))
        except BaseException:
            files.remove(path)
            raise
    return path
