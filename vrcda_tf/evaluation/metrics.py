"""BLEU, METEOR, ROUGE-L, CIDEr and SPICE, as pycocoevalcap computes them."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tfrecords_tools.annotations.listing import some
from tfrecords_tools.io.errors import require
from tfrecords_tools.text import tokenizers
from vrcda_tf.evaluation import java as java_programs
from vrcda_tf.evaluation import statistics, tables, tallies
from vrcda_tf.evaluation.results import Id
from vrcda_tf.evaluation.tallies import Tally

FEW_IMAGES = 100  # Under this, CIDEr's n-gram weights are far from those of a real test set.
NAMES = {f"Bleu_{n}": f"BLEU-{n}" for n in (1, 2, 3, 4)} | {
    "METEOR": "METEOR",
    "ROUGE_L": "ROUGE-L",
    "CIDEr": "CIDEr",
    "SPICE": "SPICE",
}
TOKENIZERS = {
    "stanford-ptb": "the official one, in Java",
    "ptb": "vrcda's own, which follows the official one without Java",
    "plain": "punctuation as spaces, which is not the official way",
    "characters": "each character of an unspaced script is a word",
}


@dataclasses.dataclass(frozen=True)
class Scores:
    metrics: dict[str, float]  # With pycocoevalcap's keys and scale.
    per_image: dict[str, dict[Id, float]]
    statistics: dict[str, float]
    tokenizer: str  # A key of TOKENIZERS.
    notes: list[str]  # What a reader of these scores must know.
    tallies: dict[str, Tally] = dataclasses.field(default_factory=dict, repr=False, compare=False)

    def as_dict(self) -> dict[str, Any]:
        return {**self.metrics, **self.statistics, "tokenizer": self.tokenizer, "notes": self.notes}

    def table(self) -> str:
        """The metrics × 100, the statistics, the tokenizer and the notes."""
        rows = [(NAMES[name], f"{100 * value:.1f}") for name, value in self.metrics.items()]
        rows += [("", ""), *statistics.labelled(self.statistics).items()]
        return f"{tables.table(rows, 'text')}\n\n{tables.remarks(self.remarks(), 'text')}"

    def remarks(self) -> list[str]:
        return [f"Tokenizer: {self.tokenizer} ({TOKENIZERS[self.tokenizer]}).", *self.notes]


def score(
    captions: Mapping[Id, str],
    references: Mapping[Id, Sequence[str]],
    *,
    tokenizer: tokenizers.Tokenizer | None = None,
    java: bool = True,
    spice: bool = False,
    training_captions: Iterable[str] | None = None,
) -> Scores:
    """Scores one caption an image against that image's references, all as typed.

    Images that lack either are left out, counted and named in the notes. So is a metric that Java fails to
    give. The tokenizer is told from the references unless it is given.
    """
    options: dict[str, Any] = {"tokenizer": tokenizer, "java": java, "spice": spice}
    return score_all([captions], references, **options, training_captions=training_captions)[0]


def score_all(
    systems: Sequence[Mapping[Id, str]],
    references: Mapping[Id, Sequence[str]],
    *,
    tokenizer: tokenizers.Tokenizer | None = None,
    java: bool = True,
    spice: bool = False,
    training_captions: Iterable[str] | None = None,
) -> list[Scores]:
    """Like `score` for several systems, on the images that all of them caption, with one start of Java."""
    require(
        not any(isinstance(truth, str) for truth in references.values()),
        "Give each image a list of references, even if it has only one.",
    )
    references = {image: truth for image, truth in references.items() if len(truth)}
    ids = [image for image in references if all(image in captions for captions in systems)]
    require(ids, "No image has both a caption and a reference. Check that the two use the same ids.")
    typed = [[captions[image] for image in ids] for captions in systems]
    truth = [references[image] for image in ids]
    tokenizer = tokenizer or tokenizers.detect([*itertools.chain(*truth)])

    found, used, notes = _measure(typed, truth, tokenizer, java, spice)
    if len(ids) == 1:
        notes.append("CIDEr is always 0 on one image, as it weighs n-grams by their rarity among the images.")
    elif len(ids) < FEW_IMAGES:
        notes.append(
            f"{len(ids)} images are too few for a steady CIDEr, which weighs n-grams by their rarity among "
            f"the images. Score {FEW_IMAGES} or more."
        )
    training = None
    if training_captions is not None:
        training = set(map(tuple, tokenizers.tokenize(list(training_captions), tokenizer)))

    scores = []
    for captions, row, tallied in zip(systems, typed, found, strict=True):
        words = tokenizers.tokenize(row, tokenizer)
        gaps = {
            "missing": [image for image in references if image not in captions],
            "unreferenced": [image for image in captions if image not in references],
            "empty": [image for image, caption in zip(ids, words, strict=True) if not caption],
        }
        counts = {"images": len(ids)} | {kind: len(images) for kind, images in gaps.items()}
        scores.append(
            Scores(
                metrics={name: tally.score for name, tally in tallied.items()},
                per_image={n: dict(zip(ids, t.per_image.tolist(), strict=True)) for n, t in tallied.items()},
                statistics=statistics.describe(words, training) | counts,
                tokenizer=used,
                notes=[f"{_GAPS[k]}: {some([*map(str, v)])}." for k, v in gaps.items() if v] + notes,
                tallies=tallied,
            )
        )
    return scores


_GAPS = {
    "missing": "Images left out because their caption is missing",
    "unreferenced": "Captions left out because their id has no reference",
    "empty": "Empty captions, scored as they are",
}


def _measure(
    systems: list[list[str]],
    truth: list[Sequence[str]],
    tokenizer: tokenizers.Tokenizer,
    java: bool,
    spice: bool,
) -> tuple[list[dict[str, Tally]], str, list[str]]:
    """Each system's tallies, the tokenizer that was used, and why any metric is left out."""
    typed = [*itertools.chain(*truth, *systems)]
    lines, used, obstacle = None, str(tokenizer), None
    if tokenizer == "characters":
        obstacle = "it is made for English"
    elif java and tokenizer == "ptb":
        try:
            lines, used = java_programs.tokenize(typed), "stanford-ptb"
        except java_programs.JavaError as error:
            obstacle = str(error)
    stream = iter(lines or map(" ".join, tokenizers.tokenize(typed, tokenizer)))
    truth = [[next(stream) for _ in references] for references in truth]
    paired = [[(next(stream), references) for references in truth] for _ in systems]
    found = [{**tallies.bleu(p), "ROUGE_L": tallies.rouge(p), "CIDEr": tallies.cider(p)} for p in paired]

    in_java: list[tuple[str, bool, Callable[..., np.ndarray], Callable[..., Tally]]] = [
        ("METEOR", java, java_programs.meteor_counts, tallies.meteor),
        ("SPICE", spice, java_programs.spice, tallies.mean),
    ]
    notes = []
    for name, wanted, program, tally in in_java:
        if not wanted:
            continue
        try:
            if obstacle:
                raise java_programs.JavaError(obstacle)
            answers = program([*itertools.chain(*paired)])
        except java_programs.JavaError as error:
            notes.append(f"{name} is left out: {error}.")
            continue
        for tallied, part in zip(found, np.split(answers, len(systems)), strict=True):
            tallied[name] = tally(part)
    return [{name: tallied[name] for name in NAMES if name in tallied} for tallied in found], used, notes
