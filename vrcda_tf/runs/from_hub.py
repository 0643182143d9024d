"""Runs and LiteRT exports on Hugging Face, as `hf://OWNER/NAME` or `hf://OWNER/NAME@REVISION`.

The library's `snapshot_download` waits without a time limit, and moves a branch to its new commit before the
files are there. Here a model's manifest is downloaded last, and the branch moves after that.
"""

import contextlib
import os
import pathlib
import posixpath
import re
from collections.abc import Collection

import huggingface_hub
from huggingface_hub import constants

from tfrecords_tools.encoders import hub
from tfrecords_tools.io import files, storage
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.terminal import log

TIMEOUT_SECONDS = 10
_ADDRESS = re.compile(r"hf://(\w[\w.-]*/\w[\w.-]*)(?:@(\w[\w.-]*))?/?")
_COMMIT = re.compile(r"[0-9a-f]{40}")
_RUN = "run.json"
_LITERT = re.compile(r"(?:([0-9]{1,18})/)?export\.json")
_SAVED_MODEL = re.compile(r"(\d+/)*(saved_model\.pb(txt)?|assets\.extra/export\.json)", re.IGNORECASE)


def folder(address: str) -> str:
    """The local copy of a run, or of an export's newest version. A pinned one that is cached asks nobody."""
    repository, revision = _parse(address)
    manifest = _cached_manifest(repository, _download(repository, revision))
    assert manifest
    return os.path.dirname(manifest)


def pinned(address: str, recorded: str | None = None) -> str:
    """The address with the commit that it stands for. A path is returned as it is.

    Args:
        address: Any location of a run.
        recorded: What this gave when a resumed run began. It holds even if the branch has moved since.
    """
    if not address.startswith("hf://") or address == recorded:
        return address
    repository, revision = _parse(address)
    if recorded and recorded.startswith(f"hf://{repository}@") and not _COMMIT.fullmatch(revision):
        return recorded
    return f"hf://{repository}@{_download(repository, revision)}"


def _parse(address: str) -> tuple[str, str]:
    if not (parts := _ADDRESS.fullmatch(address)):
        raise UserError(f"{address} is no model's address. Write hf://OWNER/NAME.")
    return parts[1], parts[2] or "main"


def _download(repository: str, revision: str) -> str:
    """Brings a revision into the hub's cache, and returns its commit. On a failure, the last one serves."""
    if _COMMIT.fullmatch(revision) and _cached_manifest(repository, revision):
        return revision
    ref = _cache(repository) / "refs" / revision
    try:
        info = huggingface_hub.HfApi().model_info(repository, revision=revision, timeout=TIMEOUT_SECONDS)
        commit = str(info.sha)
        for name in _needed(repository, [file.rfilename for file in info.siblings or []]):
            huggingface_hub.hf_hub_download(repository, name, revision=commit)
    except UserError:
        raise
    except Exception as error:  # The hub's client and its HTTP library share no base class.
        commit = ref.read_text().strip() if ref.is_file() else ""
        if not (commit and _cached_manifest(repository, commit)):
            raise hub.failure(repository, revision, error) from None
        log.info(f"Could not update hf://{repository}, so its cached commit {commit[:8]} is used.")
        return commit
    if revision != commit:
        with contextlib.suppress(OSError):  # A cache may be read-only.
            storage.write_bytes(str(ref), commit.encode())
    return commit


def _needed(repository: str, names: Collection[str]) -> list[str]:
    """The files beside the manifest, a run's results, and the manifest last."""
    manifest = _manifest(repository, names)
    if not manifest:
        raise UserError(f"hf://{repository} holds neither a run folder nor a LiteRT export of vrcda.")
    folders = ("", "results") if manifest == _RUN else (posixpath.dirname(manifest),)
    return [*(name for name in names if posixpath.dirname(name) in folders and name != manifest), manifest]


def _manifest(repository: str, names: Collection[str]) -> str | None:
    """That of the run, or else of the newest version."""
    require(
        not any(map(_SAVED_MODEL.fullmatch, names)),
        f"hf://{repository} holds a SavedModel, which can run any code. From Hugging Face, vrcda loads only "
        f"runs and LiteRT exports. If you trust its owner, `hf download {repository} --local-dir=DIR` and "
        "give that folder.",
    )
    versions = {int(found[1] or -1): name for name in names if (found := _LITERT.fullmatch(name))}
    return _RUN if _RUN in names else versions.get(max(versions, default=0))


def _cached_manifest(repository: str, commit: str) -> str | None:
    snapshot = _cache(repository) / "snapshots" / commit
    manifest = snapshot.is_dir() and _manifest(repository, files.walk(str(snapshot)))
    return str(snapshot / manifest) if manifest else None


def _cache(repository: str) -> pathlib.Path:
    return pathlib.Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}").expanduser()
