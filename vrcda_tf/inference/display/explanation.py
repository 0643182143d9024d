"""From one image's per-word arrays to the JSON object that `components.js` draws."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np

from vrcda_tf.inference import trees


def explain(details: Mapping[str, Any]) -> dict[str, Any]:
    """Takes one image's values from `Predictor.details`, padded or not, and its `boxes` [R, 4] if it has any.

    Always: `caption`, `words`, and for each word its `probabilities`, `attention` and `peaks`. A word's
    attention is one byte a region, in base64, where 255 stands for its peak, the largest weight.
    If the regions' places are known: `grid` (rows, columns), or else `boxes`.
    If the model has them: `beta`; `draft`, `draft_words` and `draft_attention`; `distances`, `tree` and its
    `departure` from right-branching.
    """
    words = _words(details["words"])

    def per_word(name: str) -> np.ndarray:
        return np.nan_to_num(np.asarray(details[name], np.float64)[: len(words)])

    attention = per_word("attention")
    boxes = (
        np.zeros((attention.shape[1], 4)) if details.get("boxes") is None else np.asarray(details["boxes"])
    )
    count = np.flatnonzero(attention.any(0) | boxes.any(1)).max(initial=0) + 1  # The rest is padding.
    peaks = attention.max(1)
    levels = np.round(255 * attention[:, :count] / np.maximum(peaks, 1e-30)[:, None]).astype(np.uint8)
    explanation = {
        "caption": _text(np.ravel(details["captions"])[0]),
        "words": words,
        "probabilities": _rounded(np.exp(per_word("word_log_probs"))),
        "attention": [base64.b64encode(row.tobytes()).decode() for row in levels],
        "peaks": _rounded(peaks),
        **_places(boxes[:count]),
    }
    if "beta" in details:
        explanation["beta"] = _rounded(per_word("beta"))
    if "draft" in details:
        draft = _words(details["draft_words"])
        explanation |= {
            "draft": _text(np.ravel(details["draft"])[0]),
            "draft_words": draft,
            # The last column is the draft's end token, unless the draft was cut off before it.
            "draft_attention": _rounded(per_word("draft_attention")[:, : len(draft) + 1], 2),
        }
    if "distance" in details and words:
        distances = per_word("distance")
        tree = trees.induce(distances)
        explanation |= {"distances": _rounded(distances), "tree": tree, "departure": trees.departure(tree)}
    return explanation


def _places(boxes: np.ndarray) -> dict[str, Any]:
    """`grid` if the boxes tile the photo row by row, `boxes` if they lie otherwise, nothing if unknown."""
    if not boxes.any():
        return {}
    columns = int((boxes[:, 1] == boxes[0, 1]).sum())
    rows = len(boxes) // columns
    y, x = np.divmod(np.arange(len(boxes)), columns)
    cells = np.stack([x, y, x + 1, y + 1], -1) / [columns, rows, columns, rows]
    return {"grid": [rows, columns]} if np.allclose(boxes, cells, atol=1e-3) else {"boxes": _rounded(boxes)}


def _text(value: bytes | str) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _words(padded: Any) -> list[str]:
    return [_text(word) for word in padded if word]


def _rounded(values: np.ndarray, digits: int = 3) -> list[Any]:
    return values.astype(np.float64).round(digits).tolist()
