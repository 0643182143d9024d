"""A run with the split that it is to caption, checked against what the run was trained on."""

import dataclasses
import os
from collections.abc import Sequence

from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.io import files
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.names import some
from tfrecords_tools.records.data_folder import DataFolder
from vrcda_tf.evaluation.references import Captions, References
from vrcda_tf.evaluation.results import Entry
from vrcda_tf.runs import photo_keys
from vrcda_tf.runs.run import Run

TOO_HIGH = "Scores on training photos are too high."  # `stored` knows such scores by this note.


@dataclasses.dataclass(frozen=True)
class RunOnData:
    run: Run
    data: DataFolder  # It need not be what the run was trained on.
    split: str
    images: list[CaptionedImage]
    notes: list[str]  # They go with its scores.

    @classmethod
    def of(cls, run: Run, data: DataFolder, split: str, allow_overlap: bool) -> "RunOnData":
        """Without `allow_overlap`, a run's own folder that now holds out training photos is refused."""
        other = next(name for name in ("val", "test", "train") if name in data.splits)
        require(split in data.splits, f"{data.path} has no {split} split. Give --split={other}.")
        notes = [] if split == "train" else _check_held_out(run, data, split, allow_overlap)
        return cls(run, data, split, data.images(split), notes)

    def keyed_for(self, references: References, captions: Sequence[str]) -> Captions:
        """Its images' captions by id, or by file name where the references number the photos otherwise."""
        known, pairs = {(i.id, i.name) for i in references.images}, zip(self.images, captions, strict=True)
        if all((image.id, image.name) in known for image in self.images):
            return {image.id: caption for image, caption in pairs}
        return [Entry(image.name, caption, image.name) for image, caption in pairs]

    def training_captions(self) -> list[str] | None:
        """What it may copy captions from. None on the training split, or if that data is not at hand."""
        captions = []
        for source in (source for source in self.run.sources if source.weight and self.split != "train"):
            try:
                data = (
                    self.data if self.data.fingerprint == source.fingerprint else DataFolder.open(source.path)
                )
            except UserError:
                return None
            if data.fingerprint != source.fingerprint:
                return None
            captions += [caption for image in data.images("train") for caption in image.captions]
        return captions or None


def _check_held_out(run: Run, data: DataFolder, split: str, allow_overlap: bool) -> list[str]:
    """A note if the run was trained on photos of the split, or may have been."""
    seen = photo_keys.trained_on(run, data, split)
    prepared_again = _is_same_path(data.path, run.data_dir) and data.fingerprint != run.fingerprint
    if seen:
        problem = f"{run.path} was trained on photos of the {split} split of {data.path}: {some(seen)}."
    elif seen is None and prepared_again:
        problem = f"Its {split} split may now hold photos that {run.path} was trained on."
    else:
        return []
    if prepared_again:
        problem = f"{data.path} was prepared again after training. {problem}"
        require(
            allow_overlap,
            f"{problem} Prepare it with the splits that it had, or train again. To score it as it is, give "
            f"--data_dir={data.path}.",
        )
    return [f"{problem} {TOO_HIGH}"]


def _is_same_path(*paths: str) -> bool:
    return len({p.rstrip("/") if files.is_remote(p) else p and os.path.realpath(p) for p in paths}) == 1
