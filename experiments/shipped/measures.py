"""Whether captions name their photos' things, and how well a confidence tells."""

import re
from collections.abc import Sequence

import numpy as np

from tfrecords_tools.text.word_lists import FUNCTION_WORDS


def names_it(caption: str, accepted: Sequence[str]) -> bool:
    """Whether a caption holds one of the words that are accepted for a class, or its plural."""
    plurals = (form for word in accepted for form in (word, f"{word}s", f"{word}es", f"{word[:-1]}ies"))
    return not _words(caption).isdisjoint(plurals)


def agrees(caption: str, references: Sequence[str]) -> bool:
    """Whether over half of a caption's content words are in its references."""
    content = _words(caption) - FUNCTION_WORDS
    return 2 * len(content & _words(" ".join(references))) > len(content)


def auroc(scores: Sequence[float], right: Sequence[bool]) -> float:
    """The chance that a right caption scores above a wrong one."""
    values, labels = np.array(scores), np.array(right)
    gaps = values[labels, None] - values[~labels]
    return float(np.mean((gaps > 0) + (gaps == 0) / 2))


def logistic_regression(inputs: np.ndarray, right: np.ndarray) -> list[float]:
    """The weights and then the bias, by Newton's method."""
    design = np.column_stack([inputs, np.ones(len(inputs))])
    weights = np.zeros(design.shape[1])
    for _ in range(25):
        chances = 1 / (1 + np.exp(-design @ weights))
        curvature = design.T @ (design * (chances * (1 - chances))[:, None])
        weights += np.linalg.solve(curvature, design.T @ (right - chances))
    return weights.tolist()


def _words(text: str) -> set[str]:
    return set(re.findall("[a-z]+", text.lower()))
