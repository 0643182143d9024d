"""Each metric as counts per image and a formula over their sum, so that any resample can be scored exactly.

ROUGE-L, CIDEr and SPICE are means over images. BLEU and METEOR are not: they pool their counts first.
"""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from pycocoevalcap.bleu import bleu_scorer
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from vrcda_tf.evaluation.java import Pair


@dataclasses.dataclass(frozen=True)
class Tally:
    counts: np.ndarray  # [images, K]
    formula: Callable[[np.ndarray], np.ndarray]  # From counts [..., K] to scores [...].

    @property
    def score(self) -> float:
        return float(self.formula(self.counts.sum(0)))

    @property
    def per_image(self) -> np.ndarray:
        return self.formula(self.counts)


def mean(scores: ArrayLike) -> Tally:
    """The tally of a metric that averages these per-image scores."""
    scores = np.asarray(scores, float)
    return Tally(np.stack([scores, np.ones_like(scores)], axis=-1), _mean)


def bleu(pairs: Sequence[Pair]) -> dict[str, Tally]:
    """BLEU-1 to 4, with the brevity penalty of the closest reference length."""
    cooked = (bleu_scorer.cook_test(test, bleu_scorer.cook_refs(truth), "closest") for test, truth in pairs)
    counts = np.array([[c["testlen"], c["reflen"], *c["correct"], *c["guess"]] for c in cooked], float)
    return {f"Bleu_{n}": Tally(counts, functools.partial(_bleu, n=n)) for n in (1, 2, 3, 4)}


def best_constant(candidates: Iterable[str], truth: Sequence[Sequence[str]]) -> str:
    """The candidate with the highest BLEU-4 as the caption of every image. It reads the references once."""
    cooked = [bleu_scorer.cook_refs(references) for references in truth]
    # How many images have a reference that holds an n-gram more than k times.
    support = collections.Counter(
        (ngram, k) for _, most in cooked for ngram, count in most.items() for k in range(count)
    )

    @functools.cache
    def reference_length(length: int) -> int:
        return sum(min(lengths, key=lambda n: (abs(n - length), n)) for lengths, _ in cooked)

    def counts(caption: str) -> list[int]:
        length, ngrams = bleu_scorer.precook(caption)
        correct = [0] * 4
        for ngram, count in ngrams.items():
            correct[len(ngram) - 1] += sum(support[ngram, k] for k in range(count))
        guesses = [len(truth) * max(0, length - n) for n in range(4)]
        return [len(truth) * length, reference_length(length), *correct, *guesses]

    distinct = sorted(set(candidates))
    return distinct[_bleu(np.array([*map(counts, distinct)], float), n=4).argmax()]


def meteor(counts: np.ndarray) -> Tally:
    """METEOR, from `java.meteor_counts`."""
    counts = counts.copy()
    whole = (counts[:, 20] == 1) & (counts[:, 21:23] == counts[:, 0:2]).all(-1)
    counts[whole, 20] = 0  # A caption that matches in one piece pays for no chunk.
    return Tally(counts, _meteor)


def rouge(pairs: Sequence[Pair]) -> Tally:
    """An empty caption scores 0. pycocoevalcap would give it 1 against a reference with no words."""
    return mean([Rouge().calc_score([test], truth) if test else 0.0 for test, truth in pairs])


def cider(pairs: Sequence[Pair]) -> Tally:
    """CIDEr-D, with n-grams weighted by how few of these images' references hold them."""
    truth = {i: list(references) for i, (_, references) in enumerate(pairs)}
    if not any(map(any, truth.values())):  # pycocoevalcap needs one word at least.
        return mean(np.zeros(len(pairs)))
    return mean(Cider().compute_score(truth, {i: [test] for i, (test, _) in enumerate(pairs)})[1])


def _mean(counts: np.ndarray) -> np.ndarray:
    return counts[..., 0] / counts[..., 1]


def _bleu(counts: np.ndarray, n: int) -> np.ndarray:
    tiny, small = 1e-15, 1e-9  # pycocoevalcap's guards against 0 / 0.
    precisions = (counts[..., 2 : 2 + n] + tiny) / (counts[..., 6 : 6 + n] + small)
    shortness = (counts[..., 1] + small) / (counts[..., 0] + tiny)
    return precisions.prod(-1) ** (1 / n) * np.exp(np.minimum(0, 1 - shortness))


def _meteor(counts: np.ndarray) -> np.ndarray:
    """METEOR 1.5 with its English weights. Counts come in twos, the caption's and then the reference's."""
    alpha, beta, gamma, delta = 0.85, 0.2, 0.6, 0.75
    matchers = np.array([1.0, 0.6, 0.8, 0.6])  # Exact, stem, synonym, paraphrase.
    kinds = np.array([delta, 1 - delta])  # Content word, function word.
    words, function_words, chunks, matched = (
        counts[..., 0:2],
        counts[..., 2:4],
        counts[..., 20],
        counts[..., 21:23],
    )
    matches = counts[..., 4:20].reshape(*counts.shape[:-1], 4, 2, 2)  # [..., matcher, kind, side]
    lengths = kinds[0] * (words - function_words) + kinds[1] * function_words
    with np.errstate(invalid="ignore"):  # No match at all is 0 / 0, and scores 0.
        precision, recall = np.moveaxis(
            np.einsum("...mks,m,k->...s", matches, matchers, kinds) / lengths, -1, 0
        )
        f_mean = precision * recall / (alpha * precision + (1 - alpha) * recall)
        return np.nan_to_num(f_mean * (1 - gamma * (chunks / matched.mean(-1)) ** beta))
