"""Words to ids and back."""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, get_args

from tfrecords_tools.io import storage
from tfrecords_tools.io.errors import require
from tfrecords_tools.text import tokenizers

if TYPE_CHECKING:
    import tensorflow as tf

END = 0  # Also starts a caption, and pads it.
UNKNOWN = 1
_SPECIAL = ("<the end>", "<unknown word>")  # No real word holds a space.


def default_min_count(captions: int) -> int:
    """How often a word must occur among this many training captions. Small sets need their rare words."""
    return 1 if captions < 1_000 else 2 if captions < 10_000 else 5


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """A model's words, with the rules that split captions into them.

    Attributes:
        words: The word of each id. The first two stand for the end and for an unknown word.
        tokenizer: The tokenizer's name.
        revision: The revision of its rules.
    """

    words: tuple[str, ...]
    tokenizer: tokenizers.Tokenizer = "ptb"
    revision: int = dataclasses.field(default=tokenizers.REVISION, compare=False)

    @classmethod
    def build(
        cls,
        captions: Sequence[Sequence[str]],
        min_count: int | None = None,
        tokenizer: tokenizers.Tokenizer = "ptb",
    ) -> Vocabulary:
        """The words that occur `min_count` times or more in tokenized captions, the commonest first."""
        min_count = min_count or default_min_count(len(captions))
        counts = collections.Counter(word for caption in captions for word in caption)
        kept = sorted((w for w in counts if counts[w] >= min_count), key=lambda w: (-counts[w], w))
        return cls(_SPECIAL, tokenizer).extended(kept)

    def extended(self, words: Iterable[str]) -> Vocabulary:
        """This vocabulary with any new words added at its end, so that every id keeps its meaning."""
        return dataclasses.replace(self, words=tuple(dict.fromkeys([*self.words, *words])))

    def __len__(self) -> int:
        return len(self.words)

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}

    def tokenize(self, captions: Sequence[str]) -> list[list[str]]:
        """Each caption's words, by the rules that this vocabulary was built with."""
        return tokenizers.tokenize(captions, self.tokenizer, self.revision)

    def encode(self, words: Iterable[str]) -> list[int]:
        return [self.ids.get(word, UNKNOWN) for word in words]

    def spell(self, ids: tf.Tensor) -> tf.Tensor:
        """Each id's word, with "" for the end."""
        import tensorflow as tf

        return tf.gather(["", *self.words[1:]], ids)

    def decode(self, ids: tf.Tensor) -> tf.Tensor:
        """Ids [..., T], padded with END, as text [...]. Core ops only."""
        return tokenizers.join(self.spell(ids), self.tokenizer)

    def text(self, ids: Iterable[int]) -> str:
        """What `decode` gives for one caption's ids, without TensorFlow."""
        return tokenizers.detokenize((self.words[number] for number in ids if number != END), self.tokenizer)

    def save(self, path: str) -> None:
        storage.write_json(
            path, {"tokenizer": self.tokenizer, "revision": self.revision, "words": self.words}
        )

    @classmethod
    def read(cls, path: str) -> Vocabulary:
        stored = storage.read_json(path)
        require(
            isinstance(stored, dict)
            and isinstance(stored.get("words"), list)
            and stored.get("tokenizer") in get_args(tokenizers.Tokenizer)
            and stored.get("revision", 1) in range(1, tokenizers.REVISION + 1),
            f"{path} is damaged, or from a newer vrcda. Restore it from a copy, or upgrade vrcda.",
        )
        return cls(tuple(stored["words"]), stored["tokenizer"], stored.get("revision", 1))
