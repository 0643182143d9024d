"""Runs and results files that are scored side by side. `evaluate`, `compare` and `report` build on this."""

import dataclasses
from collections.abc import Mapping, Sequence

from tfrecords_tools.io import files
from tfrecords_tools.io.errors import require
from tfrecords_tools.records.data_folder import DataFolder
from tfrecords_tools.text.tokenizers import for_scores
from vrcda_tf.evaluation.metrics import Scores
from vrcda_tf.evaluation.references import Captions, References
from vrcda_tf.evaluation.results import Id
from vrcda_tf.evaluation.run_on_data import RunOnData
from vrcda_tf.evaluation.scoring import Scoring
from vrcda_tf.runs.run import Run


def own_data(runs: Sequence[Run], spare: str | None = None) -> list[DataFolder]:
    """Each run's data folder. One that has none, as the shipped model, takes `spare` or another run's."""
    own = [run.data_dir if run.data_dir and files.exists(run.data_dir) else None for run in runs]
    spare = spare or next(filter(None, own), None)
    return [run.open_data(path or spare) for run, path in zip(runs, own, strict=True)]


@dataclasses.dataclass
class Systems:
    """Making one checks all that can be checked before any run captions. Both mappings are by label."""

    runs: Mapping[str, RunOnData]
    results: Mapping[str, Captions]
    references: References
    scoring: Scoring

    def __post_init__(self) -> None:
        self._given_training = self.scoring.read_training(self.references)
        matched = {label: self.references.match(entries, label) for label, entries in self.results.items()}
        common = {image.id for image in self.references.images}
        for label, images in (matched | {label: self.image_names(label) for label in self.runs}).items():
            common &= images.keys()
            require(
                common,
                f"{label} captions none of the images that the other systems caption. Give results of the "
                "same split, or one --data_dir for all runs.",
            )

    def image_names(self, label: str) -> dict[Id, str]:
        """What a run's data folder calls each of its images, by the references' id."""
        one = self.runs[label]
        return self.references.match(one.keyed_for(self.references, [i.name for i in one.images]), label)

    def score(self, written: Mapping[str, Sequence[str]]) -> dict[str, Scores]:
        """Scores all systems on their common images, given each run's captions in the order of its own."""
        runs, given = self.runs, self._given_training
        captions = {label: one.keyed_for(self.references, written[label]) for label, one in runs.items()}
        training = {label: given or one.training_captions() for label, one in runs.items()}
        suited = {for_scores(one.run.vocabulary.tokenizer) for one in runs.values() if one.run.data_dir}
        tokenizer = self.scoring.tokenizer or (suited.pop() if len(suited) == 1 else None)
        scores = dataclasses.replace(self.scoring, tokenizer=tokenizer).score(
            {**self.results, **captions}, self.references, dict.fromkeys(self.results, given) | training
        )
        return scores | {label: scores[label].with_notes(one.notes) for label, one in runs.items()}
