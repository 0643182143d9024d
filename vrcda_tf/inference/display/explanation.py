"""From one image's per-word arrays to the JSON object that `components.js` draws."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np

from vrcda_tf.inference import trees
from vrcda_tf.inference.servable import DOUBTFUL


def explain(details: Mapping[str, Any]) -> dict[str, Any]:
    """Turns what a model did for one image into plain JSON values. Details of other names are passed over.

    Args:
        details: One image's values from `Predictor.details`, padded or not, and its `boxes` [R, 4] if any.

    Returns:
        Always: `caption`, `words` and their `probabilities`.
        With attention: for each word its `peaks`, the largest weight, and its `attention`, one byte a region
        in base64, where 255 stands for the peak. If the regions' places are known: `grid` (rows, columns),
        or else `boxes`.
        If the model has them: `confidence`, and whether it is `doubtful`; `beta`; `draft`; `distances`,
        `tree` and its `departure` from right-branching.
    """
    words = _words(details["words"])

    def per_word(name: str) -> np.ndarray:
        return np.nan_to_num(np.asarray(details[name], np.float64)[: len(words)])

    explanation: dict[str, Any] = {
        "caption": _text(np.ravel(details["captions"])[0]),
        "words": words,
        "probabilities": _rounded(np.exp(per_word("word_log_probs"))),
    }
    if "confidence" in details:
        confidence = float(details["confidence"])
        explanation |= {"confidence": round(confidence, 3), "doubtful": confidence < DOUBTFUL}
    if "attention" in details:
        explanation |= _attention(per_word("attention"), details.get("boxes"))
    if "beta" in details:
        explanation["beta"] = _rounded(per_word("beta"))
    if "draft" in details:
        explanation["draft"] = _text(np.ravel(details["draft"])[0])
    if "distance" in details and words:
        distances = per_word("distance")
        tree = trees.induce(distances)
        explanation |= {"distances": _rounded(distances), "tree": tree, "departure": trees.departure(tree)}
    return explanation


def _attention(weights: np.ndarray, boxes: Any) -> dict[str, Any]:
    """From weights [T, R], and boxes [R, 4] or None."""
    boxes = np.zeros((weights.shape[1], 4)) if boxes is None else np.asarray(boxes)
    count = np.flatnonzero(weights.any(0) | boxes.any(1)).max(initial=0) + 1  # The rest is padding.
    peaks = weights.max(1)
    levels = np.round(255 * weights[:, :count] / np.maximum(peaks, 1e-30)[:, None]).astype(np.uint8)
    return {
        "attention": [base64.b64encode(row.tobytes()).decode() for row in levels],
        "peaks": _rounded(peaks),
        **_places(boxes[:count]),
    }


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


def _rounded(values: np.ndarray) -> list[Any]:
    return values.astype(np.float64).round(3).tolist()
