"""BLEU, METEOR, ROUGE-L, CIDEr and SPICE, as pycocoevalcap computes them."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tfrecords_tools.io.errors import require
from tfrecords_tools.io.names import some
from tfrecords_tools.text import languages, tokenizers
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
    "spaces": "split at spaces alone, with case and punctuation kept",
}
_NOT_ENGLISH = "it is made for English"
_GAPS = {
    "missing": "Images left out because their caption is missing",
    "unreferenced": "Captions left out because their id has no reference",
    "empty": "Empty captions, scored as they are",
}
# What other toolkits put around a caption for their decoders, and sometimes leave in their results.
_MARKER = r"[<\[]/?(?:s|start|end|[bse]os|cls|sep|pad|\|\w+\|)[>\]]|\b(?:(?:start|end)_?seq|[bse]os)\b"
_MARKED = re.compile(rf"^\s*(?:{_MARKER})|(?:{_MARKER})[\s.]{{0,3}}$", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Scores:
    """One system's scores. Printed, it is the table of `vrcda score`."""

    metrics: dict[str, float]  # With pycocoevalcap's keys and scale.
    per_image: dict[str, dict[Id, float]] = dataclasses.field(repr=False)
    statistics: dict[str, float]
    tokenizer: str  # A key of TOKENIZERS.
    notes: list[str]  # What a reader of these scores must know.
    tallies: dict[str, Tally] = dataclasses.field(default_factory=dict, repr=False, compare=False)
    constant_caption: str | None = None  # The reference with the best BLEU-4 as every image's caption.

    def __str__(self) -> str:
        return self.table()

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        constant = {"constant_caption": self.constant_caption} if self.constant_caption else {}
        return {
            **self.metrics,
            **self.statistics,
            **constant,
            "tokenizer": self.tokenizer,
            "notes": self.notes,
        }

    def table(self) -> str:
        """The metrics × 100, the statistics, the tokenizer and the notes."""
        rows = [(NAMES[name], f"{100 * value:.1f}") for name, value in self.metrics.items()]
        rows += [("", ""), *statistics.labelled(self.statistics).items()]
        return f"{tables.table(rows, 'text')}\n\n{tables.remarks(self.remarks(), 'text')}"

    def remarks(self) -> list[str]:
        constant = (
            [f'The best constant caption is "{self.constant_caption}".'] if self.constant_caption else []
        )
        return [f"Tokenizer: {self.tokenizer} ({TOKENIZERS[self.tokenizer]}).", *constant, *self.notes]

    def with_notes(self, notes: Iterable[str]) -> "Scores":
        """A copy whose notes start with these."""
        return dataclasses.replace(self, notes=[*notes, *self.notes])


def choose_tokenizer(references: Sequence[str]) -> tokenizers.ScoringTokenizer:
    """The tokenizer of the references' script, or `spaces` if they are signs that it drops, such as emoji."""
    tokenizer = tokenizers.detect(references)
    return tokenizer if _finds_words(tokenizer, references) else "spaces"


def _finds_words(tokenizer: tokenizers.ScoringTokenizer, references: Sequence[str]) -> bool:
    """Whether at least half of the references have a word, judged by a sample."""
    words = tokenizers.tokenize_for_scores(references[:: 1 + len(references) // 1000], tokenizer)
    return 2 * sum(map(bool, words)) >= len(words)


def score(
    captions: Mapping[Id, str],
    references: Mapping[Id, Sequence[str]],
    *,
    training_captions: Iterable[str] | None = None,
    **options: Any,
) -> Scores:
    """`score_all` for one system."""
    return score_all([captions], references, training_captions=[training_captions], **options)[0]


def score_all(
    systems: Sequence[Mapping[Id, str]],
    references: Mapping[Id, Sequence[str]],
    *,
    tokenizer: tokenizers.ScoringTokenizer | None = None,
    java: bool = True,
    spice: bool = False,
    training_captions: Sequence[Iterable[str] | None] = (),
) -> list[Scores]:
    """Scores systems on the images that all of them caption, with one start of Java.

    Images that lack a caption or a reference are left out, counted and named in the notes. So is a metric
    that Java fails to give.

    Args:
        systems: Each system's one caption an image, as typed, by the image's id.
        references: Each image's references, by the same ids.
        tokenizer: How to split words. By default, it is told from the references.
        java: Whether to use the official tokenizer and METEOR.
        spice: Whether to add SPICE.
        training_captions: For each system, the captions that `copied` is counted against, if any.
    """
    require(
        not any(isinstance(truth, str) for truth in references.values()),
        "Give each image a list of references, even if it has only one.",
    )
    references = {image: truth for image, truth in references.items() if len(truth)}
    ids = [image for image in references if all(image in captions for captions in systems)]
    require(ids, "No image has both a caption and a reference. Check that the two use the same ids.")
    typed = [[captions[image] for image in ids] for captions in systems]
    truth = [references[image] for image in ids]
    all_truth = [*itertools.chain(*truth)]
    tokenizer = tokenizer or choose_tokenizer(all_truth)
    require(
        _finds_words(tokenizer, all_truth) or tokenizer == "spaces",
        f"Most references have no words that the {tokenizer} tokenizer keeps. Give --tokenizer=spaces.",
    )
    english = tokenizer != "characters" and languages.is_english(all_truth)

    found, split_truth, used, notes = _measure(typed, truth, tokenizer, java, spice)
    constant, constant_scores = _constant_baseline(truth, split_truth)
    if "METEOR" in found[0] and not english:
        notes.append("The references do not look English, and METEOR knows only English stems and synonyms.")
    notes += _marker_notes(all_truth, "references")
    if tokenizer != "spaces" and 2 * sum(" . " in text.strip() for text in all_truth) > len(all_truth):
        notes.append("The references are split already. To score their full stops, give --tokenizer=spaces.")
    if len(ids) == 1:
        notes.append("CIDEr is always 0 on one image, as it weighs n-grams by their rarity among the images.")
    elif len(ids) < FEW_IMAGES:
        notes.append(
            f"{len(ids)} images are too few for a steady CIDEr, which weighs n-grams by their rarity among "
            f"the images. Score {FEW_IMAGES} or more."
        )

    @functools.cache
    def tokenized(texts: tuple[str, ...]) -> set[tuple[str, ...]]:
        return set(map(tuple, tokenizers.tokenize_for_scores(list(texts), tokenizer)))

    trainings = training_captions or [None] * len(systems)
    scores = []
    for captions, row, tallied, texts in zip(systems, typed, found, trainings, strict=True):
        words = tokenizers.tokenize_for_scores(row, tokenizer)
        training = None if texts is None else tokenized(tuple(texts))
        gaps = {
            "missing": [image for image in references if image not in captions],
            "unreferenced": [image for image in captions if image not in references],
            "empty": [image for image, caption in zip(ids, words, strict=True) if not caption],
        }
        counts = {"images": len(ids)} | {kind: len(images) for kind, images in gaps.items()}
        exact = {"exact_match": statistics.exact_match(row, truth)}
        own_notes = [f"{_GAPS[kind]}: {some([*map(str, v)])}." for kind, v in gaps.items() if v]
        scores.append(
            Scores(
                metrics={name: tally.score for name, tally in tallied.items()},
                per_image={n: dict(zip(ids, t.per_image.tolist(), strict=True)) for n, t in tallied.items()},
                statistics=statistics.describe(words, training, english) | exact | constant_scores | counts,
                tokenizer=used,
                notes=own_notes + _marker_notes(row, "captions") + notes,
                tallies=tallied,
                constant_caption=constant,
            )
        )
    return scores


def _constant_baseline(
    typed: Sequence[Sequence[str]], truth: Sequence[Sequence[str]]
) -> tuple[str, dict[str, float]]:
    """The reference, as typed, that scores best as every image's caption, and those scores."""
    as_typed = dict(zip(itertools.chain(*truth), itertools.chain(*typed), strict=True))
    best = tallies.best_constant(as_typed, truth)
    pairs = [(best, references) for references in truth]
    bleu, cider = tallies.bleu(pairs)["Bleu_4"], tallies.cider(pairs)
    return as_typed[best], {"constant_Bleu_4": bleu.score, "constant_CIDEr": cider.score}


def _marker_notes(texts: Sequence[str], what: str) -> list[str]:
    marked = [found for text in texts if (found := _MARKED.findall(text))]
    if 2 * len(marked) <= len(texts):
        return []
    count = "All" if len(marked) == len(texts) else "Most"
    markers = " and ".join(marker.strip(" .") for marker in marked[0])
    return [
        f"{count} {what} start or end with a marker ({markers}). Markers are scored as words, which "
        "distorts every score. Remove them."
    ]


def _measure(
    systems: list[list[str]],
    truth: list[Sequence[str]],
    tokenizer: tokenizers.ScoringTokenizer,
    java: bool,
    spice: bool,
) -> tuple[list[dict[str, Tally]], list[Sequence[str]], str, list[str]]:
    """Each system's tallies, the tokenized references, the tokenizer used, and why any metric is left out."""
    typed = [*itertools.chain(*truth, *systems)]
    lines, used, obstacle = None, str(tokenizer), None
    notes = []
    all_truth = [*itertools.chain(*truth)]
    if tokenizer == "characters" or not languages.suits_official_tokenizer(all_truth):
        obstacle = _NOT_ENGLISH
        if java and tokenizer == "ptb":
            notes.append(
                "The official tokenizer is not used, since it changes letters and marks that English lacks."
            )
    elif java and tokenizer == "ptb":
        try:
            lines, used = java_programs.tokenize(typed), "stanford-ptb"
        except java_programs.JavaError as error:
            obstacle = str(error)
    if not java_programs.suits_meteor(all_truth):
        obstacle = _NOT_ENGLISH
    stream = iter(lines or map(" ".join, tokenizers.tokenize_for_scores(typed, tokenizer)))
    truth = [[next(stream) for _ in references] for references in truth]
    paired = [[(next(stream), references) for references in truth] for _ in systems]
    found = [{**tallies.bleu(p), "ROUGE_L": tallies.rouge(p), "CIDEr": tallies.cider(p)} for p in paired]

    in_java: list[tuple[str, bool, Callable[..., np.ndarray], Callable[..., Tally]]] = [
        ("METEOR", java, java_programs.meteor_counts, tallies.meteor),
        ("SPICE", spice, java_programs.spice, tallies.mean),
    ]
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
    return (
        [{name: tallied[name] for name in NAMES if name in tallied} for tallied in found],
        truth,
        used,
        notes,
    )
