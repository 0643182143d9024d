"""The captions that `evaluate` leaves in a run folder, with a record of what they were made from."""

import dataclasses
import hashlib
import shlex
from collections.abc import Mapping

import numpy as np

from tfrecords_tools.io import files, storage
from tfrecords_tools.io.errors import UserError
from tfrecords_tools.io.settings import check_types
from tfrecords_tools.io.terminal import log
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.evaluation import results
from vrcda_tf.evaluation.metrics import Scores
from vrcda_tf.evaluation.results import Id
from vrcda_tf.runs import shipped
from vrcda_tf.runs.run import Run
from vrcda_tf.runs.settings import Checkpoint, Precision

Weights = Mapping[str, np.ndarray]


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


@dataclasses.dataclass(frozen=True)
class Stored:
    """A run's last evaluation on a split of its own data."""

    captions: dict[Id, str]
    settings: Settings
    digest: str | None  # Of the captions and the model that wrote them. Format 1 has none.

    def is_current(self, run: Run) -> bool:
        """Whether these are the captions that the run would write today with the same settings."""
        return self.digest == _digest(run, weights_of(run, self.settings), self.captions)


def read(run: Run, split: str) -> Stored | None:
    """What `write` left. None if it is absent or damaged, since it can be made again."""
    if not files.is_file(run.scores_path(split)):
        return None
    try:
        record = storage.read_json(run.scores_path(split))
        settings = Settings(
            Decoding(**record["decoding"]), record["checkpoint"], record.get("precision", "float32")
        )
        return Stored(results.read(run.results_path(split)), settings, record.get("digest"))
    except (UserError, KeyError, TypeError):
        return None


def weights_of(run: Run, settings: Settings) -> Weights:
    """Read these before captioning: a run that is still training may replace them at any time."""
    return run.read_weights(settings.checkpoint)


def write(
    run: Run, split: str, settings: Settings, weights: Weights, captions: Mapping[Id, str], scores: Scores
) -> None:
    """Keeps the captions that some weights wrote, and their scores. A read-only run is left as it is."""
    if run.path == shipped.FOLDER:
        return
    record = {
        "scores": scores.as_dict(),
        **dataclasses.asdict(settings),
        "digest": _digest(run, weights, captions),
    }
    try:
        results.write(run.results_path(split), captions)
        storage.write_json(run.scores_path(split), record)
    except OSError as error:
        log.info(f"The scores are not kept in {run.path}: {error.strerror or error}.")


def _digest(run: Run, weights: Weights, captions: Mapping[Id, str]) -> str:
    described = (run.config, run.fingerprint, [*run.vocabulary.words], [*captions.items()])
    digest = hashlib.sha256(ascii(described).encode())
    for _, array in sorted(weights.items()):
        digest.update(array.tobytes())
    return digest.hexdigest()
