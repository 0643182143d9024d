"""The user's cache of what is slow to make, such as a converted model. An entry is a folder of files."""

import contextlib
import os
import pathlib
import shutil
import tempfile
import urllib.parse
import zlib
from collections.abc import Callable, Iterator

import filelock

from tfrecords_tools.io import files, paths, storage
from tfrecords_tools.io.errors import UserError
from tfrecords_tools.io.terminal import log

_CHECKSUMS = "checksums.json"  # It is written last.
_MEGABYTE = 2**20


class Entry:
    """Its path holds a digest of the key, so installs that share a cache never touch each other's entries.

    Args:
        name: What it holds, for the folder's name and for messages.
        *key: All else that its content depends on, the code that makes it included.
    """

    def __init__(self, name: str, *key: object) -> None:
        self.name = name
        digest = storage.short_digest(repr((name, key)).encode())
        self.path = os.path.join(paths.cache_folder(), f"{urllib.parse.quote(name, safe='')[:100]}-{digest}")

    @contextlib.contextmanager
    def open(self, write: Callable[[str], object]) -> Iterator[str]:
        """Gives a folder with the entry's files, to be read within the block.

        Args:
            write: Fills an empty folder. It is called if the entry is absent or damaged, by one process at a
                time. The others wait for its result.
        """
        with contextlib.ExitStack() as stack:
            folder = self.path
            if not self._is_intact():
                with self._locked():
                    if not self._is_intact():
                        shutil.rmtree(self.path, ignore_errors=True)
                        scratch = stack.enter_context(tempfile.TemporaryDirectory())
                        os.mkdir(folder := os.path.join(scratch, "entry"))  # With the usual permissions.
                        write(folder)
                        self._copy_from(folder)
            yield folder

    def can_be_kept(self, megabytes: int) -> bool:
        """Whether the entry exists, or there is room for it. Ask before making what only pays if kept."""
        if os.path.exists(os.path.join(self.path, _CHECKSUMS)):
            return True
        try:
            files.make_folder(folder := paths.cache_folder())
            if shutil.disk_usage(folder).free < megabytes * _MEGABYTE:
                raise OSError(f"{folder} has less than {megabytes} MB free")
            with tempfile.TemporaryFile(dir=folder) as trial:  # Only writing reveals a quota.
                trial.writelines(bytes(_MEGABYTE) for _ in range(megabytes))
        except OSError as error:
            self._report(error)
            return False
        return True

    def _is_intact(self) -> bool:
        try:
            stored = storage.read_json(os.path.join(self.path, _CHECKSUMS))
            return stored == _checksums(self.path)
        except (OSError, UserError):
            return False

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        lock = filelock.FileLock(f"{self.path}.lock")
        with contextlib.suppress(OSError, NotImplementedError):  # Read-only, or a file system without locks.
            files.make_folder(paths.cache_folder())
            try:
                lock.acquire(timeout=0)
            except filelock.Timeout:
                log.info(f"Waiting for another process, which is making {self.name}.")
                lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def _copy_from(self, folder: str) -> None:
        try:
            shutil.copytree(folder, self.path, dirs_exist_ok=True)
            storage.write_json(os.path.join(self.path, _CHECKSUMS), _checksums(folder))
        except OSError as error:
            shutil.rmtree(self.path, ignore_errors=True)
            self._report(error)

    def _report(self, error: OSError) -> None:
        log.info(f"Cannot keep {self.name} in the cache ({error}). Set VRCDA_CACHE to a folder with room.")


def source_digest(*packages: paths.Path) -> str:
    """A digest of the Python files under some folders, for a key: code changes under one version number."""
    sources = (path for package in packages for path in sorted(pathlib.Path(package).rglob("[!.]*.py")))
    return storage.short_digest(b"\0".join(path.read_bytes() for path in sources))


def _checksums(folder: str) -> dict[str, int]:
    checksums = dict.fromkeys((name for name in files.walk(folder) if name != _CHECKSUMS), 0)
    for name in checksums:
        with open(os.path.join(folder, name), "rb") as file:
            while chunk := file.read(_MEGABYTE):
                checksums[name] = zlib.crc32(chunk, checksums[name])
    return checksums
