"""Whether captions name their photos' things, and how well a confidence tells."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

import vrcda_tf
from experiments.shipped.datasets import Datasets
from vrcda_tf.inference.servable import DOUBTFUL


def summary(
    datasets: Datasets, rows: Sequence[dict[str, Any]], captions: Sequence[str], java: bool = False
) -> str:
    """How often captions name the thing, if the pictures have labels, and otherwise their scores."""
    if "label" not in rows[0]:
        references = {number: row["captions"] for number, row in enumerate(rows)}
        scores = vrcda_tf.score(dict(enumerate(captions)), references, java=java).metrics
        return ", ".join(f"{name} {100 * score:.1f}" for name, score in scores.items())
    accepted = json.loads((datasets.folder / "names.json").read_text())
    hits = [
        holds(caption, row["label"]) if "subjects" in row else names_it(caption, accepted[row["label"]])
        for row, caption in zip(rows, captions, strict=True)
    ]
    return f"{np.mean(hits):.1%} of {len(hits)} name the thing"


def calibration(confidences: np.ndarray, right: np.ndarray) -> str:
    doubtful = confidences < DOUBTFUL
    return (
        f"{sum(~right)} of {len(right)} are wrong, at a mean confidence of {confidences.mean():.2f} and an "
        f"AUROC of {auroc([*confidences], [*right]):.3f}. {sum(doubtful)} are doubtful, and "
        f"{sum(doubtful & ~right)} of those are wrong."
    )


def names_it(caption: str, accepted: Sequence[str]) -> bool:
    """Whether a caption holds one of the words that are accepted for a class, or its plural."""
    plurals = (form for word in accepted for form in (word, f"{word}s", f"{word}es", f"{word[:-1]}ies"))
    return not _words(caption).isdisjoint(plurals)


def holds(caption: str, name: str) -> bool:
    """Whether a caption holds a name or its plural."""
    return bool(re.search(rf"\b{re.escape(name)}(e?s)?\b", caption, re.IGNORECASE))


def auroc(scores: Sequence[float], right: Sequence[bool]) -> float:
    """The chance that a right caption scores above a wrong one."""
    values, labels = np.array(scores), np.array(right)
    gaps = values[labels, None] - values[~labels]
    return float(np.mean((gaps > 0) + (gaps == 0) / 2))


def logistic_regression(inputs: np.ndarray, right: np.ndarray) -> list[float]:
    """The weights and then the bias, with a unit normal prior, by Newton's method."""
    design = np.column_stack([inputs, np.ones(len(inputs))])
    weights = np.zeros(design.shape[1])
    for _ in range(10):
        chances = 1 / (1 + np.exp(-design @ weights))
        curvature = design.T @ (design * (chances * (1 - chances))[:, None]) + np.eye(len(weights))
        weights += np.linalg.solve(curvature, design.T @ (right - chances) - weights)
    return weights.tolist()


def _words(text: str) -> set[str]:
    return set(re.findall("[a-z]+", text.lower()))
