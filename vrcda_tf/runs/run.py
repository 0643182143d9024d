"""What a run folder holds. docs/training.md lists its files."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrecords_tools.encoders import EncoderSpec
from tfrecords_tools.io import storage
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.records.data_folder import DataFolder
from tfrecords_tools.text.vocabulary import Vocabulary
from vrcda_tf.models.captioner import Captioner
from vrcda_tf.models.config import ModelConfig
from vrcda_tf.runs import shipped, weights
from vrcda_tf.runs.checkpoints import Checkpoints
from vrcda_tf.runs.settings import PHASES, Checkpoint, Path, Precision, Training

FORMAT_VERSION = 1
MANIFEST = "run.json"


@dataclasses.dataclass(frozen=True)
class Run:
    path: str
    config: ModelConfig
    training: Training
    vocabulary: Vocabulary
    encoder: EncoderSpec | None  # None if it was trained on imported features.
    regions: int
    channels: int
    data_dir: str
    fingerprint: str  # The data folder's.

    @staticmethod
    def exists(path: Path) -> bool:
        return tf.io.gfile.exists(os.path.join(path, MANIFEST))

    @classmethod
    def open(cls, path: Path) -> "Run":
        path = shipped.resolve(os.fspath(path))
        require(tf.io.gfile.exists(path), f"{path} does not exist. Make it with `vrcda train`.")
        require(cls.exists(path), f"{path} is not a run folder. Give the --run_dir of `vrcda train`.")
        stored = storage.read_manifest(os.path.join(path, MANIFEST), FORMAT_VERSION)
        try:
            return cls(
                path,
                ModelConfig.from_stored(stored["model"]),
                Training(**stored["training"]),
                Vocabulary.read(os.path.join(path, "vocabulary.json")),
                EncoderSpec.read(path) if stored["encoder"] else None,
                **stored["data"],
            )
        except (KeyError, TypeError) as error:
            raise UserError(
                f"The settings in {path} are damaged ({error}). Restore them from a copy."
            ) from None

    @classmethod
    def open_all(cls, paths: Path | Sequence[Path]) -> list["Run"]:
        """One run, or the members of an ensemble."""
        runs = [cls.open(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
        require(runs, "Give a run folder.")
        for other in runs[1:]:
            runs[0].require_same_features(other)
            require(
                other.vocabulary == runs[0].vocabulary,
                f"{other.path} and {runs[0].path} have different vocabularies, so they make no ensemble.",
            )
        return runs

    def open_data(self, path: Path | None = None) -> DataFolder:
        """A data folder that this run can caption. By default, its own."""
        require(path or self.data_dir, f"The run comes without data. Give --data_dir. {_remedy(self)}")
        require(
            path or tf.io.gfile.exists(self.data_dir),
            f"The run's data folder, {self.data_dir}, is not there. Give --data_dir.",
        )
        data = DataFolder.open(path or self.data_dir)
        self.require_same_features(data)
        return data

    def save(self) -> None:
        """Writes all but the weights, and the manifest last."""
        self.vocabulary.save(self.file("vocabulary.json"))
        if self.encoder:
            self.encoder.save(self.path)
        manifest = {
            "format_version": FORMAT_VERSION,
            "model": dataclasses.asdict(self.config),
            "training": dataclasses.asdict(self.training),
            "encoder": self.encoder and self.encoder.name,
            "data": {
                name: getattr(self, name) for name in ("regions", "channels", "data_dir", "fingerprint")
            },
        }
        storage.write_json(self.file(MANIFEST), manifest)

    def file(self, *names: str) -> str:
        return os.path.join(self.path, *names)

    def best_path(self, phase: str) -> str:
        return self.file(f"best-{phase}.npz")

    def results_path(self, split: str) -> str:
        """Where `evaluate` leaves its captions of a split of the run's own data."""
        return self.file("results", f"{split}.json")

    def scores_path(self, split: str) -> str:
        """Where it leaves their scores, with the checkpoint and the decoding options."""
        return self.file("results", f"{split}-scores.json")

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.file("checkpoints"))

    def history(self) -> list[dict[str, Any]]:
        """A row an epoch: `phase`, `epoch`, `seconds`, `skipped`, `loss` or `reward`, validation `CIDEr`."""
        path = self.file("history.json")
        return storage.read_json(path) if tf.io.gfile.exists(path) else []

    def read_weights(self, checkpoint: Checkpoint = "best") -> dict[str, np.ndarray]:
        require(
            checkpoint == "best" or self.path != shipped.FOLDER,
            "The shipped model holds one set of weights. Leave out --checkpoint.",
        )
        if checkpoint == "best":
            best = best_epoch(self.history())
            checkpoint = best["phase"] if best else "latest"
        if checkpoint not in PHASES:
            return self.checkpoints.newest()[0]
        path = self.best_path(checkpoint)
        require(
            tf.io.gfile.exists(path), f"{path} does not exist. Give another --checkpoint, such as latest."
        )
        return weights.read(path)[0]

    def load_model(self, checkpoint: Checkpoint = "best", precision: Precision = "float32") -> Captioner:
        arrays = self.read_weights(checkpoint)
        model = Captioner(self.config, len(self.vocabulary), self.channels, dtype=precision)
        weights.assign(weights.named(model), arrays)
        return model

    def require_same_features(self, other: "Run | DataFolder") -> None:
        require(
            (other.encoder, other.channels) == (self.encoder, self.channels),
            f"{self.path} takes {_features(self)}, and {other.path} has {_features(other)}. {_remedy(self)}",
        )


def best_epoch(history: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    """The first row with the highest validation CIDEr, or the last if validation is absent or all 0."""
    if history and not any(row["CIDEr"] for row in history):
        return history[-1]
    return max(history, key=lambda row: row["CIDEr"], default=None)


def _features(folder: Run | DataFolder) -> str:
    if not folder.encoder:
        return f"imported features of width {folder.channels}"
    return f"{folder.encoder.name} features" + (f" at --grid={grid}" if (grid := folder.encoder.grid) else "")


def _remedy(run: Run) -> str:
    if not run.encoder:
        return "Prepare the data with --features from the same extractor."
    grid = f"--grid={run.encoder.grid}" if run.encoder.grid else "no --grid"
    return f"Prepare the data with --encoder={run.encoder.file or run.encoder.name} and {grid}."
