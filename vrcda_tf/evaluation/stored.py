"""The captions and scores that `evaluate` leaves in a run folder, and what they were made from."""

import dataclasses
import hashlib
import shlex
from collections.abc import Mapping
from typing import Any

from tfrecords_tools.io import storage
from tfrecords_tools.io.errors import UserError
from tfrecords_tools.io.settings import check_types
from tfrecords_tools.io.terminal import log
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.evaluation import results
from vrcda_tf.evaluation.metrics import Scores
from vrcda_tf.evaluation.results import Id
from vrcda_tf.runs.run import Run
from vrcda_tf.runs.settings import Checkpoint, Precision


@dataclasses.dataclass(frozen=True)
class Settings:
    """All the settings that a run's captions depend on."""

    decoding: Decoding = dataclasses.field(default_factory=Decoding)
    checkpoint: Checkpoint = "best"
    precision: Precision = "float32"

    def __post_init__(self) -> None:
        check_types(self)

    def flags(self) -> str:
        """The checkpoint, the beam size, and all else that is not at its default, as they are typed."""
        defaults = {**vars(Decoding()), "precision": "float32"}
        if not self.decoding.samples:
            del defaults["beam_size"]
        values = {"checkpoint": self.checkpoint, **vars(self.decoding), "precision": self.precision}
        return shlex.join(
            f"--{'' if value else 'no'}{name}" if isinstance(value, bool) else f"--{name}={value}"
            for name, value in values.items()
            if name not in defaults or value != defaults[name]
        )


def digest(run: Run, checkpoint: Checkpoint) -> str:
    """Of a checkpoint's weights as they are now."""
    total = hashlib.sha256()
    for _, array in sorted(run.read_weights(checkpoint).items()):
        total.update(array.tobytes())
    return total.hexdigest()


def write(
    run: Run, split: str, settings: Settings, weights: str, captions: Mapping[Id, str], scores: Scores
) -> None:
    """Keeps the captions and scores of the weights with that digest. A read-only run is left as it is."""
    record = {"scores": scores.as_dict(), **dataclasses.asdict(settings), "digest": weights}
    try:
        results.write(run.file("results", f"{split}.json"), captions)
        storage.write_json(run.file("results", f"{split}-scores.json"), record)
    except OSError as error:
        log.info(f"The scores are not kept in {run.path}: {error.strerror or error}.")


def current(run: Run, split: str) -> dict[str, Any] | None:
    """What `write` recorded, without its notes, if that is whole and the weights are still the same."""
    try:
        record = storage.read_json(run.file("results", f"{split}-scores.json"))
        del record["scores"]["notes"]  # They may hold paths.
        return record if record["digest"] == digest(run, record["checkpoint"]) else None
    except (UserError, KeyError, TypeError):
        return None
