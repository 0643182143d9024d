"""What a run folder holds. docs/training.md lists its files.

Opening a run does not import TensorFlow. Reading its weights does.
"""

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tfrecords_tools.encoders import EncoderSpec
from tfrecords_tools.io import files, paths, storage
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.paths import Path
from tfrecords_tools.records import data_folder
from tfrecords_tools.records.data_folder import DataFolder
from tfrecords_tools.text.vocabulary import Vocabulary
from vrcda_tf.models import plugins
from vrcda_tf.models.config import ModelConfig
from vrcda_tf.runs import shipped, upgrade
from vrcda_tf.runs.checkpoints import Checkpoints
from vrcda_tf.runs.settings import PHASES, Checkpoint, Precision, Training

if TYPE_CHECKING:
    from vrcda_tf.models.captioner import Captioner
    from vrcda_tf.naming.retrieval import Retriever

FORMAT_VERSION = 4
MANIFEST = "run.json"
HISTORY = "history.json"

Recipes = Mapping[str, Mapping[str, Any]]


@dataclasses.dataclass(frozen=True)
class DataSource:
    """One of the data folders of a run."""

    path: str
    fingerprint: str
    weight: float = 1.0  # Passes over its training split in an epoch. At 0, it is only validated on.


@dataclasses.dataclass(frozen=True)
class Run:
    """A run folder. It can be given wherever the path of one is expected."""

    path: str
    config: ModelConfig
    training: Training
    vocabulary: Vocabulary
    encoder: EncoderSpec | None  # None if it was trained on imported features.
    regions: int
    channels: int
    data_dir: str  # Of several, the one whose validation split chooses the best weights.
    fingerprint: str  # That data folder's.
    sources: tuple[DataSource, ...] = ()  # All of its data folders.
    # The recipe that it began with, by name, as that recipe was then.
    recipes: Recipes = dataclasses.field(default_factory=dict, compare=False)
    plugins: tuple[str, ...] = ()  # The parts that it needs from plugins.
    vocabulary_is_verified: bool = dataclasses.field(default=True, compare=False, repr=False)
    # How many of the encoder's last blocks have weights of the run's own: tuned by it, or by its --init_from.
    tuned_blocks: int = 0
    # By phase, the epochs of the runs that it descends from through --init_from.
    earlier_epochs: Mapping[str, int] = dataclasses.field(default_factory=dict, compare=False)
    calibration: tuple[float, ...] = ()  # The coefficients of `confidence`, if they were fitted to it.

    def __post_init__(self) -> None:
        sources = (self.sources or (DataSource(self.data_dir, self.fingerprint),)) if self.data_dir else ()
        object.__setattr__(self, "sources", sources)

    def __fspath__(self) -> str:
        return self.path

    @staticmethod
    def exists(path: Path) -> bool:
        return files.exists(os.path.join(paths.expand(path), MANIFEST))

    @classmethod
    def open(cls, path: Path) -> "Run":
        """Reads a run's settings and vocabulary.

        Args:
            path: A run folder, or "shipped".

        Raises:
            UserError: It is no run folder, or its files do not belong together.
        """
        path = shipped.resolve(paths.expand(path))
        require(files.exists(path), f"{path} does not exist. Make it with `vrcda train`.")
        require(cls.exists(path), f"{path} is not a run folder. Give the --run_dir of `vrcda train`.")
        stored = upgrade.manifest(storage.read_manifest(os.path.join(path, MANIFEST), FORMAT_VERSION))
        try:
            run = cls(
                path,
                ModelConfig.from_stored(stored["model"]),
                Training(**stored["training"]),
                Vocabulary.read(os.path.join(path, "vocabulary.json")),
                EncoderSpec.read(path) if stored["encoder"] else None,
                **stored["data"],
                sources=tuple(DataSource(**source) for source in stored["sources"]),
                recipes=stored["recipes"],
                plugins=tuple(stored["plugins"]),
                vocabulary_is_verified=bool(stored["vocabulary_digest"]),
                tuned_blocks=stored["tuned_blocks"],
                earlier_epochs=stored["earlier_epochs"],
                calibration=tuple(stored["calibration"]),
            )
        except (KeyError, TypeError) as error:
            raise UserError(
                f"The settings in {path} are damaged ({error}). Restore them from a copy."
            ) from None
        require(stored["vocabulary_digest"] in (None, run.vocabulary.digest), run._other_vocabulary())
        return run

    @classmethod
    def open_all(cls, paths: Path | Sequence[Path]) -> list["Run"]:
        """One run, or the members of an ensemble."""
        runs = [cls.open(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
        require(runs, "Give a run folder.")
        for run in runs:
            require(
                len(runs) == 1 or not run.tuned_blocks,
                f"{run.path} has a fine-tuned encoder, and the runs of an ensemble share one. Use it alone.",
            )
        for other in runs[1:]:
            runs[0].require_same_features(other)
            require(
                other.vocabulary == runs[0].vocabulary,
                f"{other.path} and {runs[0].path} have different vocabularies, so they make no ensemble.",
            )
            tokens = {(run.config.copy_names or 0, *run.config.style_names[1:]) for run in (runs[0], other)}
            require(
                len(tokens) == 1,
                f"{other.path} and {runs[0].path} differ in names or styles, so they make no ensemble.",
            )
        return runs

    def open_data(self, path: Path | None = None) -> DataFolder:
        """A data folder that this run can caption. By default, its own."""
        require(
            path or self.data_dir, f"The run comes without data. Give --data_dir. {self._how_to_prepare()}"
        )
        require(
            path or files.exists(self.data_dir),
            f"The run's data folder, {self.data_dir}, is not there. Give --data_dir.",
        )
        data = DataFolder.open(path or self.data_dir)
        self.require_same_features(data)
        self.require_pixels(data)
        return data

    def unchanged_local_data(self) -> DataFolder | None:
        """The run's one data folder, if it is on this machine as it was in training."""
        manifest = os.path.join(self.data_dir, data_folder.MANIFEST)
        if len(self.sources) != 1 or files.is_remote(manifest) or not files.exists(manifest):
            return None
        data = DataFolder.open(self.data_dir)
        return data if data.fingerprint == self.fingerprint else None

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
            "tuned_blocks": self.tuned_blocks,
            "data": {
                name: getattr(self, name) for name in ("regions", "channels", "data_dir", "fingerprint")
            },
            "sources": [dataclasses.asdict(source) for source in self.sources],
            "recipes": self.recipes,
            "earlier_epochs": self.earlier_epochs,
            "calibration": self.calibration,
            "plugins": self.plugins,
            "vocabulary_digest": self.vocabulary.digest,
        }
        storage.write_json(self.file(MANIFEST), manifest)

    def file(self, *names: str) -> str:
        return os.path.join(self.path, *names)

    def best_path(self, phase: str) -> str:
        return self.file(f"best-{phase}.npz")

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.file("checkpoints"))

    def history(self) -> list[dict[str, Any]]:
        """A row for each finished epoch. docs/training.md lists the keys."""
        return storage.read_json(self.file(HISTORY)) if files.exists(self.file(HISTORY)) else self._recovered

    def all_epochs(self) -> dict[str, int]:
        """By phase, the epochs that it and the runs that it descends from have trained for."""
        own = [row["phase"] for row in self.history()]
        return {phase: self.earlier_epochs.get(phase, 0) + own.count(phase) for phase in PHASES}

    def read_weights(self, checkpoint: Checkpoint = "best") -> dict[str, np.ndarray]:
        """The arrays of a checkpoint, by name."""
        from vrcda_tf.runs import weights

        require(
            checkpoint == "best" or self.path != shipped.FOLDER,
            "The shipped model holds one set of weights. Leave out --checkpoint.",
        )
        self.require_own_vocabulary()
        if checkpoint == "best":
            best = best_epoch(self.history())
            checkpoint = best["phase"] if best else "latest"
        if checkpoint not in PHASES:
            return self.checkpoints.newest()[0]
        path = self.best_path(checkpoint)
        require(files.exists(path), f"{path} does not exist. Give another --checkpoint, such as latest.")
        return weights.read(path)[0]

    def load_model(
        self,
        checkpoint: Checkpoint = "best",
        precision: Precision = "float32",
        retriever: "Retriever | None" = None,
    ) -> "Captioner":
        """Builds the run's model.

        Args:
            checkpoint: `best`, the best of the `xe` or the `scst` phase, or `latest`.
            precision: The dtype of its weights.
            retriever: Finds the names that it copies. By default, they come from the run's own lexicon.

        Returns:
            The captioner, with those weights.

        Raises:
            UserError: It needs a plugin that is not loaded. A run never imports one itself.
        """
        from tfrecords_tools import devices
        from vrcda_tf.models.captioner import Captioner
        from vrcda_tf.runs import names, weights

        devices.enable_memory_growth()
        plugins.require_loaded(self.plugins, self.path)
        arrays = self.read_weights(checkpoint)
        model = Captioner(self.config, len(self.vocabulary), self.channels, dtype=precision)
        variables = weights.named(model)
        require(
            all(name in arrays and arrays[name].shape == tuple(x.shape) for name, x in variables.items()),
            f"The weights in {self.path} do not fit its run.json and vocabulary.json. Restore the run's own.",
        )
        weights.assign(variables, arrays)
        model.retriever = retriever or names.retriever(self.path, self.config)
        return model

    def require_same_features(self, other: "Run | DataFolder") -> None:
        require(
            (other.encoder, other.channels) == (self.encoder, self.channels),
            f"{self.path} takes {describe_features(self)}, and {other.path} has {describe_features(other)}. "
            f"{self._how_to_prepare()}",
        )

    def require_pixels(self, data: DataFolder) -> None:
        """With a fine-tuned encoder, refuses a data folder that has only the pretrained one's features."""
        require(
            data.pixel_size or not self.tuned_blocks,
            f"{data.path} holds only features of the untuned encoder, and a fine-tuned one needs the pixels. "
            "Run the same `vrcda prepare` with --store_pixels and a new --out_dir.",
        )

    def require_own_vocabulary(self) -> None:
        if not self.vocabulary_is_verified and (data := self.unchanged_local_data()):
            require(upgrade.is_own_vocabulary(self.vocabulary, self.training, data), self._other_vocabulary())

    def _other_vocabulary(self) -> str:
        return (
            f"{self.file('vocabulary.json')} is not the one that this run was trained with. Restore its own."
        )

    def _how_to_prepare(self) -> str:
        if not self.encoder:
            return "Prepare the data with --features from the same extractor."
        grid = f"--grid={self.encoder.grid}" if self.encoder.grid else "no --grid"
        like = shipped.NAME if self.path == shipped.FOLDER else self.path
        encoder = self.encoder.file or self.encoder.name
        flags = f"--encoder={encoder}{' --store_pixels' * bool(self.tuned_blocks)} and {grid}"
        return f"Prepare the data with {flags}, or with --like={like}."

    @functools.cached_property
    def _recovered(self) -> list[dict[str, Any]]:
        """The history, if its file is lost. A checkpoint holds all of it, and best weights their own row."""
        if self.checkpoints.paths():
            return self.checkpoints.newest()[1]["history"]
        from vrcda_tf.runs import weights

        rows = [weights.read(path)[1] for path in map(self.best_path, PHASES) if files.exists(path)]
        require(all(rows), f"{self.file(HISTORY)} does not exist. Restore it from a copy.")
        return rows


def describe_features(folder: Run | DataFolder) -> str:
    """A phrase such as "resnet50 features at --grid=6"."""
    if not folder.encoder:
        return f"imported features of width {folder.channels}"
    return f"{folder.encoder.name} features" + (f" at --grid={grid}" if (grid := folder.encoder.grid) else "")


def best_epoch(history: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    """The row with the highest validation CIDEr, or the last if validation is absent or all 0."""
    if history and not any(row["CIDEr"] for row in history):
        return history[-1]
    return max(history, key=_rank, default=None)


def _rank(row: Mapping[str, Any]) -> tuple[float, ...]:
    """CIDEr ignores case and punctuation, so exact matches and then the loss break its ties."""
    if "exact_match" not in row:  # The run's stored weights are those of the first such row.
        return (row["CIDEr"],)
    return row["CIDEr"], row["exact_match"], -row["validation_loss"]
