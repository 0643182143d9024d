"""A caption, with what the model did at each word."""

import dataclasses
from typing import Any

import numpy as np

from vrcda_tf.inference.servable import DOUBTFUL, Row

_NO_CAPTION = -5e8  # Beam search fills an empty place of its n best with a log-probability of -1e9.


def confidence_of(outputs: Row) -> float | None:
    return float(outputs["confidence"]) if "confidence" in outputs else None


@dataclasses.dataclass(frozen=True)
class Ranked:
    """An image's n best captions, each with its log-probability, and the confidence of the first."""

    n_best: list[tuple[str, float]]
    confidence: float | None = None

    @classmethod
    def of(cls, outputs: Row) -> "Ranked":
        """From one image's outputs of any signature."""
        if "captions" in outputs:
            return cls(Caption.of(outputs).n_best, confidence_of(outputs))
        return cls([(outputs["caption"].decode(), float(outputs["log_prob"]))], confidence_of(outputs))

    @property
    def text(self) -> str:
        return self.n_best[0][0]

    @property
    def is_doubtful(self) -> bool:
        return self.confidence is not None and self.confidence < DOUBTFUL


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Caption:
    """T counts the caption's words, T' the draft's, and R the regions. What a model lacks is None."""

    text: str
    log_prob: float
    confidence: float | None  # The chance that it names the thing in the photo.
    n_best: list[tuple[str, float]]  # Captions and their log-probabilities, this one first.
    words: list[str]
    word_log_probs: np.ndarray  # [T]
    attention: np.ndarray  # [T, R]
    boxes: np.ndarray | None  # [R, 4]: x1 y1 x2 y2, as fractions of the photo.
    beta: np.ndarray | None  # [T]: the gate of relevance attention.
    distance: np.ndarray | None  # [T]: ON-LSTM's syntactic distance.
    draft: str | None
    draft_words: list[str] | None
    draft_attention: np.ndarray | None  # [T, T']
    _photo: bytes | None
    _outputs: Row

    @classmethod
    def of(cls, outputs: Row, photo: bytes | None = None) -> "Caption":
        """From one image's outputs of the `details` signature."""
        words, draft_words = (
            [word.decode() for word in outputs.get(name, ()) if word] for name in ("words", "draft_words")
        )

        def per_word(name: str) -> Any:
            return outputs[name][: len(words)] if name in outputs else None

        ranked = zip(outputs["captions"], outputs["log_probs"], strict=True)
        best, *others = ((text.decode(), float(log_prob)) for text, log_prob in ranked)
        drafts = "draft" in outputs
        return cls(
            *best,
            confidence=confidence_of(outputs),
            n_best=[best, *(other for other in others if other[1] > _NO_CAPTION)],
            words=words,
            word_log_probs=per_word("word_log_probs"),
            attention=per_word("attention"),
            boxes=outputs.get("boxes"),
            beta=per_word("beta"),
            distance=per_word("distance"),
            draft=outputs["draft"].decode() if drafts else None,
            draft_words=draft_words if drafts else None,
            draft_attention=per_word("draft_attention")[:, : len(draft_words)] if drafts else None,
            _photo=photo,
            _outputs=outputs,
        )

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Caption({self.text!r}, log_prob={self.log_prob:.2f})"

    def _repr_html_(self) -> str:
        """A notebook shows the photo, with the attention word by word."""
        from vrcda_tf.inference.display import pages

        return pages.notebook_html(self._photo, self._outputs)
