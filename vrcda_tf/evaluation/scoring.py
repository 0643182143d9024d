"""The settings and steps that `vrcda score` and `vrcda compare` share."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Annotated

from tfrecords_tools.text import tokenizers
from vrcda_tf.evaluation import metrics
from vrcda_tf.evaluation.references import References
from vrcda_tf.evaluation.results import Id


@dataclasses.dataclass(frozen=True)
class Scoring:
    tokenizer: Annotated[
        tokenizers.Tokenizer | None, "How to split words. By default ptb, or characters for unspaced scripts."
    ] = None
    java: Annotated[bool, "Use the official tokenizer and METEOR, which need Java. --nojava is quicker."] = (
        True
    )
    spice: Annotated[bool, "Add SPICE. It needs Java 8, and downloads Stanford CoreNLP on first use."] = False
    training_captions: Annotated[
        tuple[str, ...],
        "Caption files or a data folder to find copied captions in. By default, the references' train split.",
    ] = ()

    def score(
        self, systems: Mapping[str, Mapping[Id, str]], references: References
    ) -> dict[str, metrics.Scores]:
        """Scores named systems, whose ids may be the references' own or file names."""
        matched = [references.match(captions, name) for name, captions in systems.items()]
        ids = [*itertools.chain(*matched)]
        training: list[str] | None
        if self.training_captions:
            given = References.read(self.training_captions, **references.reading)
            training = given.training_captions() or [c for image in given.images for c in image.captions]
        else:
            training = references.training_captions(ids)
        scores = metrics.score_all(
            matched,
            references.around(ids),
            tokenizer=self.tokenizer,
            java=self.java,
            spice=self.spice,
            training_captions=training,
        )
        return dict(zip(systems, scores, strict=True))
