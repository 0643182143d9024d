"""The data folders of a run, with their weights."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence

import numpy as np

from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.io import paths
from tfrecords_tools.io.errors import require
from tfrecords_tools.io.terminal import quantity
from tfrecords_tools.records.data_folder import DataFolder
from vrcda_tf.models.config import ModelConfig
from vrcda_tf.runs import photo_keys
from vrcda_tf.runs.run import DataSource, describe_features

MAX_WEIGHT = 1000


@dataclasses.dataclass(frozen=True)
class TrainingData:
    folders: tuple[DataFolder, ...]
    weights: tuple[float, ...]  # Passes over each training split in an epoch.

    @classmethod
    def open(cls, data_dirs: Sequence[paths.Path], weights: Sequence[float] = ()) -> "TrainingData":
        """Opens data folders that can train one model. A weight is by default 1, or 0 with no train split."""
        folders = tuple(map(DataFolder.open, data_dirs))
        require(folders, "Give --data_dir a data folder from `vrcda prepare`.")
        weights = weights or [float("train" in data.splits) for data in folders]
        require(
            len(weights) == len(folders),
            f"--data_weights has {quantity(len(weights), 'number')} for {quantity(len(folders), 'folder')}. "
            "Give one for each.",
        )
        for n, (data, weight) in enumerate(zip(folders, weights, strict=True)):
            require(
                0 <= weight <= MAX_WEIGHT, f"--data_weights must be from 0 to {MAX_WEIGHT:,}, not {weight}."
            )
            require(
                not weight or "train" in data.splits, f"{data.path} has no train split. Give it weight 0."
            )
            _require_compatible(data, folders[:n])
        require(
            any(weights),
            f"There is nothing to train on: {', '.join(data.path for data in folders)} has no train split, "
            "or a weight of 0.",
        )
        return cls(folders, tuple(map(float, weights)))

    @property
    def validated(self) -> list[DataFolder]:
        """The folders with a validation split. The first chooses the best weights."""
        return [data for data in self.folders if "val" in data.splits]

    @property
    def main(self) -> DataFolder:
        """The folder that other commands take for the run's own."""
        return (self.validated or self.folders)[0]

    @property
    def trained(self) -> list[tuple[DataFolder, float]]:
        """The folders that are trained on, each with its weight."""
        return [(data, weight) for data, weight in zip(self.folders, self.weights, strict=True) if weight]

    @property
    def sources(self) -> tuple[DataSource, ...]:
        return tuple(
            DataSource(paths.absolute(data.path), data.fingerprint, weight)
            for data, weight in zip(self.folders, self.weights, strict=True)
        )

    @property
    def images(self) -> list[CaptionedImage]:
        """The training images of each folder in turn."""
        return [image for own in self.images_by_folder for image in own]

    @functools.cached_property
    def photo_keys(self) -> list[np.ndarray]:
        """The `photo_keys` of each trained folder's training images."""
        return [photo_keys.of_split(data, "train") for data, _ in self.trained]

    def styles(self, config: ModelConfig, folders: Iterable[DataFolder]) -> list[int]:
        """The number of each of these folders' styles."""
        return [
            config.style_number(config.styles[self.folders.index(x)]) if config.styles else 0 for x in folders
        ]

    def name(self, data: DataFolder) -> str:
        """The shortest end of a folder's path that tells it from the others."""
        others = [
            paths.absolute(other.path).rstrip("/").split("/") for other in self.folders if other is not data
        ]
        parts = paths.absolute(data.path).rstrip("/").split("/")
        ends = (parts[-n:] for n in range(1, len(parts) + 1))
        return "/".join(next((end for end in ends if all(o[-len(end) :] != end for o in others)), parts))

    @functools.cached_property
    def images_by_folder(self) -> list[list[CaptionedImage]]:
        return [data.images("train") for data, _ in self.trained]


def _require_compatible(data: DataFolder, others: Sequence[DataFolder]) -> None:
    for other in others:
        require(
            (data.encoder, data.channels) == (other.encoder, other.channels),
            f"{other.path} has {describe_features(other)}, and {data.path} has {describe_features(data)}. "
            "The data folders of a run must share an encoder and a grid. Prepare them alike.",
        )
        require(
            data.fingerprint != other.fingerprint,
            f"{other.path} and {data.path} hold the same data. Give it once, and raise its --data_weights.",
        )
