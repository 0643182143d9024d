"""A caption, with what the model did at each word."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from vrcda_tf.inference.servable import DOUBTFUL, Row

_NO_CAPTION = -5e8  # Beam search fills an empty place of its n best with a log-probability of -1e9.


class Name(NamedTuple):
    """A name from the model's list, or the user's, that fits an image."""

    name: str
    score: float  # From 0 to 1.
    is_written: bool  # Whether the best caption holds it.


def names_of(outputs: Row) -> list[Name] | None:
    """An image's few best names, the best first. None for a model that copies no names."""
    if "names" not in outputs:
        return None
    found = zip(outputs["names"], outputs["name_scores"], outputs["name_is_written"], strict=True)
    return [Name(name.decode(), float(score), bool(written)) for name, score, written in found if name]


@dataclasses.dataclass(frozen=True)
class Ranked:
    """An image's n best captions, each with its log-probability, and the first's confidence and names."""

    n_best: list[tuple[str, float]]
    confidence: float | None = None
    names: list[Name] | None = None

    @classmethod
    def of(cls, outputs: Row) -> "Ranked":
        """From one image's outputs of any signature."""
        if "captions" not in outputs:
            outputs = outputs | {"captions": [outputs["caption"]], "log_probs": [outputs["log_prob"]]}
        ranked = zip(outputs["captions"], outputs["log_probs"], strict=True)
        best, *others = ((text.decode(), float(log_prob)) for text, log_prob in ranked)
        n_best = [best, *(other for other in others if other[1] > _NO_CAPTION)]
        return cls(
            n_best, float(outputs["confidence"]) if "confidence" in outputs else None, names_of(outputs)
        )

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
    confidence: float | None  # The chance that it has no plain error.
    names: list[Name] | None  # The few that fit the image best.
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

        ranked, drafts = Ranked.of(outputs), "draft" in outputs
        return cls(
            *ranked.n_best[0],
            confidence=ranked.confidence,
            names=ranked.names,
            n_best=ranked.n_best,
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
