"""The settings and steps that `score`, `evaluate`, `compare` and `report` share."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Annotated

from tfrecords_tools.io import paths
from tfrecords_tools.io.errors import require
from tfrecords_tools.io.settings import check_types
from tfrecords_tools.text import tokenizers
from vrcda_tf.evaluation import metrics
from vrcda_tf.evaluation.references import Captions, References


@dataclasses.dataclass(frozen=True)
class Scoring:
    """How captions are scored."""

    tokenizer: Annotated[
        tokenizers.ScoringTokenizer | None,
        "How to split words. By default ptb, or characters for unspaced scripts.",
    ] = None
    java: Annotated[bool, "Use the official tokenizer and METEOR, which need Java. --nojava is quicker."] = (
        True
    )
    spice: Annotated[bool, "Add SPICE. It needs Java 8 to 14, and downloads CoreNLP on first use."] = False
    training_captions: Annotated[
        tuple[str, ...],
        "Caption files or a data folder to find copied captions in. By default, a run's own training data, "
        "or else the references' train split.",
    ] = ()

    def __post_init__(self) -> None:
        check_types(self)

    def score(
        self,
        systems: Mapping[str, Captions],
        references: References,
        training: Mapping[str, Sequence[str] | None] | None = None,
    ) -> dict[str, metrics.Scores]:
        """Scores systems on the images that all of them caption.

        Args:
            systems: Each system's captions, under the references' own ids or under file names.
            references: The references.
            training: For some systems, the captions that `copied` is counted against. The others have
                `training_captions`, or else the references' train split.

        Returns:
            Each system's scores.
        """
        notes: dict[str, list[str]] = {name: [] for name in systems}
        matched = [references.match(captions, name, notes[name]) for name, captions in systems.items()]
        ids = [*itertools.chain(*matched)]
        own = [(training or {}).get(name) for name in systems]
        shared = None if all(own) else self.read_training(references) or references.training_captions(ids)
        scores = metrics.score_all(
            matched,
            references.for_splits_of(ids),
            tokenizer=self.tokenizer,
            java=self.java,
            spice=self.spice,
            training_captions=[captions or shared for captions in own],
        )
        return {name: found.with_notes(notes[name]) for name, found in zip(systems, scores, strict=True)}

    def read_training(self, references: References) -> list[str] | None:
        """The captions in `training_captions`, which are read as the references were. None if it is empty."""
        if not self.training_captions:
            return None
        given = References.read(self.training_captions, **references.reading)
        return given.training_captions() or [caption for image in given.images for caption in image.captions]


def check_against_itself(scores: metrics.Scores, results: str, references: Sequence[str]) -> metrics.Scores:
    """Refuses, or else notes, a results file whose captions are all references."""
    if scores.statistics["exact_match"] < 1:
        return scores
    require(
        paths.absolute(paths.expand(results)) not in map(paths.absolute, references),
        f"The same captions of {results} are read as the results and as the references. Name the two columns "
        "with --results_caption_column and --caption_columns.",
    )
    return scores.with_notes(
        [f"Every result equals a reference. Check that {results} holds a model's captions."]
    )
