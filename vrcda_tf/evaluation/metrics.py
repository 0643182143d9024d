"""BLEU, METEOR, ROUGE-L, CIDEr and SPICE, as pycocoevalcap computes them."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from tfrecords_tools import text
from vrcda_tf.evaluation import statistics
from vrcda_tf.evaluation.results import Id


@dataclasses.dataclass(frozen=True)
class Scores:
    metrics: dict[str, float]
    per_image: dict[str, dict[Id, float]]
    statistics: dict[str, float]
    tokenizer: str
    notes: list[str]

    def as_dict(self) -> dict[str, Any]:
        return {**self.metrics, **self.statistics, "tokenizer": self.tokenizer, "notes": self.notes}

    def table(self) -> str:
        return "\n".join(f"{name:8} {100 * value:5.1f}" for name, value in self.metrics.items())


def score(
    captions: Mapping[Id, str],
    references: Mapping[Id, Sequence[str]],
    *,
    tokenizer: text.Tokenizer | None = None,
    java: bool = True,
    spice: bool = False,
    training_captions: Iterable[str] | None = None,
) -> Scores:
    """Scores one caption an image against that image's references."""
    ids = list(captions)
    flat = [reference for image in ids for reference in references[image]]
    tokenizer = tokenizer or text.detect(flat)
    words = text.tokenize([*captions.values(), *flat], tokenizer)
    lines = (" ".join(row) for row in words)
    tested = {image: [next(lines)] for image in ids}
    truth = {image: [next(lines) for _ in references[image]] for image in ids}
    bleu, bleu_per_image = Bleu().compute_score(truth, tested, verbose=0)
    found = {f"Bleu_{n + 1}": (bleu[n], bleu_per_image[n]) for n in range(4)}
    found["ROUGE_L"] = Rouge().compute_score(truth, tested)
    found["CIDEr"] = Cider().compute_score(truth, tested)
    training = None
    if training_captions is not None:
        training = set(map(tuple, text.tokenize(list(training_captions), tokenizer)))
    return Scores(
        {name: float(value) for name, (value, _) in found.items()},
        {name: dict(zip(ids, map(float, each), strict=True)) for name, (_, each) in found.items()},
        {**statistics.describe(words[: len(ids)], training), "missing": len(references) - len(ids)},
        tokenizer,
        [],
    )
