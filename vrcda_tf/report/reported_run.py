"""A run in a report: its label, the data that it captions, and what the page says about it."""

import dataclasses
import os
from typing import Any

from tfrecords_tools.io.errors import UserError
from tfrecords_tools.records.data_folder import DataFolder
from vrcda_tf.evaluation.evaluate import batches
from vrcda_tf.evaluation.run_on_data import RunOnData
from vrcda_tf.inference.display.explanation import explain
from vrcda_tf.inference.predictor import Predictor
from vrcda_tf.inference.servable import rows
from vrcda_tf.report.request import Request
from vrcda_tf.runs.run import Run, best_epoch

PHASES = {"xe": "cross-entropy", "scst": "SCST"}


@dataclasses.dataclass(frozen=True)
class ReportedRun:
    """It knows the model only through the predictor's details and the run's settings."""

    letter: str  # A or B.
    name: str
    on_data: RunOnData
    request: Request
    predictor: Predictor

    @property
    def run(self) -> Run:
        return self.on_data.run

    @property
    def data(self) -> DataFolder:
        return self.on_data.data

    def explanations(self) -> dict[str, dict[str, Any]]:
        """Captions every image of its split, and gives what it did by the image's name."""
        names = [image.name for image in self.on_data.images]
        found: list[dict[str, Any]] = []
        for batch in batches(self.predictor, self.data, self.on_data.split):
            details = self.predictor.details(batch.regions, batch.mask) | {"boxes": batch.boxes}
            found += map(explain, rows({name: value.numpy() for name, value in details.items()}))
        return dict(zip(names, found, strict=True))

    def summary(self) -> str:
        """The model, its features and its weights, in a line."""
        config, encoder = self.run.config, self.run.encoder
        features = f"{encoder.name if encoder else 'imported'} features"
        features = f"fine-tuned {features}" if self.run.tuned_blocks else features
        row = best_epoch(
            [row for row in self.run.history() if self.request.checkpoint in ("best", row["phase"])]
        )
        weights = f"weights of {PHASES[row['phase']]} epoch {row['epoch']}" if row else "latest weights"
        if earlier := [
            f"{count} {PHASES[phase]}" for phase, count in self.run.earlier_epochs.items() if count
        ]:
            weights += f", after {' and '.join(earlier)} epochs in earlier runs"
        return " · ".join([config.model, f"width {config.width}", features, weights])

    def settings(self) -> dict[str, Any]:
        """Those of the model, its training and the decoding, by their flags' names."""
        training = dataclasses.asdict(self.run.config) | self.run.training.without_paths()
        if self.request.names:
            training["names"] = os.path.basename(self.request.names)
        return training | {f"decoding {k}": v for k, v in dataclasses.asdict(self.predictor.options).items()}

    def has_curves_of(self, data: DataFolder) -> bool:
        """Whether its curves are of that folder's photos, perhaps through another encoder."""
        if data.fingerprint == self.run.fingerprint:
            return True
        try:
            own = self.data if self.data.fingerprint == self.run.fingerprint else self.run.open_data()
        except UserError:
            return False
        return own.fingerprint == self.run.fingerprint and _contents(own) == _contents(data)


def _contents(data: DataFolder) -> set[tuple[str, tuple[str, ...]]]:
    """The photos that the curves are measured on."""
    splits = [split for split in data.splits if split != "test"]
    return {(image.name, image.captions) for split in splits for image in data.images(split)}
