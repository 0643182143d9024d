"""The captions and scores that `evaluate` leaves in a run folder, and what they were made from."""

import dataclasses
import hashlib
import shlex
from collections.abc import Mapping
from typing import Any

from tfrecords_tools.io import files, storage
from tfrecords_tools.io.errors import UserError
from tfrecords_tools.io.settings import as_flags
from tfrecords_tools.io.terminal import log
from tfrecords_tools.records.data_folder import SPLITS
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.evaluation import results
from vrcda_tf.evaluation.metrics import Scores
from vrcda_tf.evaluation.results import Id
from vrcda_tf.evaluation.run_on_data import TOO_HIGH
from vrcda_tf.runs.run import Run
from vrcda_tf.runs.settings import Checkpoint, Precision


@dataclasses.dataclass(frozen=True)
class Settings:
    """All the settings that a run's captions depend on."""

    decoding: Decoding
    checkpoint: Checkpoint
    precision: Precision
    names: str | None

    def flags(self) -> str:
        """The checkpoint, the beam size, and all else that is not at its default, as they are typed."""
        defaults = {**vars(Decoding()), "precision": "float32", "names": None}
        if not self.decoding.samples:
            del defaults["beam_size"]
        values = {"checkpoint": self.checkpoint, **vars(self.decoding)}
        values |= {"precision": self.precision, "names": self.names}
        return shlex.join(as_flags(values, defaults))


def digest(run: Run, checkpoint: Checkpoint) -> str:
    """Of a checkpoint's weights as they are now."""
    total = hashlib.sha256()
    for _, array in sorted(run.read_weights(checkpoint).items()):
        total.update(array.tobytes())
    return total.hexdigest()


def write(
    run: Run, split: str, settings: Settings, weights: str, captions: Mapping[Id, str], scores: Scores
) -> None:
    """Keeps the captions and scores of the weights with that digest, unless the run is read-only."""
    content = results.encode(captions)
    record = {"scores": scores.as_dict(), **dataclasses.asdict(settings), "digest": weights}
    record["captions_digest"] = storage.short_digest(content)
    captions_path, record_path = _paths(run, split)
    try:
        users = [path for path in _paths(run, split) if files.exists(path) and path not in _own(run, split)]
        for path in users:
            log.info(f"{path} is left as it is, since an earlier `vrcda evaluate` did not keep it there.")
        if record_path not in users:
            if captions_path not in users:
                storage.write_bytes(captions_path, content)
            storage.write_json(record_path, record)
    except OSError as error:
        log.info(f"The scores are not kept in {run.path}: {error.strerror or error}.")


def remove(run: Run) -> None:
    """Removes what `write` kept, and no other file. Training calls it when the best weights change."""
    for split in SPLITS:
        for path in _own(run, split):
            files.remove(path)


def for_export(run: Run, split: str) -> dict[str, Any] | None:
    """What `write` recorded, if it is of the present weights and of photos that they were not trained on."""
    record = _read(run, split)
    if not record or split == "train" or any(TOO_HIGH in note for note in record["scores"].get("notes", ())):
        return None
    for private in ("notes", "constant_caption"):  # They may hold paths, and a user's own caption.
        record["scores"].pop(private, None)
    try:
        return record if record.get("digest") == digest(run, record["checkpoint"]) else None
    except UserError:
        return None


def _paths(run: Run, split: str) -> tuple[str, str]:
    return run.file("results", f"{split}.json"), run.file("results", f"{split}-scores.json")


def _read(run: Run, split: str) -> dict[str, Any] | None:
    """The record, or None if there is no file that `write` wrote."""
    try:
        record = storage.read_json(_paths(run, split)[1])
    except UserError:
        return None
    is_record = isinstance(record, dict) and record.keys() >= {"scores", "checkpoint", "decoding"}
    return record if is_record and isinstance(record["scores"], dict) else None


def _own(run: Run, split: str) -> list[str]:
    """The record, and before it the captions, unless they have changed since it took their digest."""
    captions_path, record_path = _paths(run, split)
    if not (record := _read(run, split)):
        return []
    found = storage.short_digest(files.read_bytes(captions_path)) if files.is_file(captions_path) else None
    is_own = found and record.get("captions_digest", found) == found
    return [captions_path, record_path] if is_own else [record_path]
