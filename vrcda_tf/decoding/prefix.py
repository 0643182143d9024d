"""What a model reads of `--prefix`, and what its captions show of it."""

from typing import NamedTuple

from tfrecords_tools.text.vocabulary import UNKNOWN, Vocabulary


class Prefix(NamedTuple):
    ids: list[int]  # The tokens that the model goes on from.
    typed: list[str]  # The words that a caption has in their place, if those tokens do not spell the prefix.

    @classmethod
    def of(cls, text: str, vocabulary: Vocabulary) -> "Prefix":
        """A tag, such as "ohwx," or "SKU 42:", holds a strange word. The caption begins afresh after it."""
        if not (typed := text.split()):
            return cls([], [])
        ids = vocabulary.encode(vocabulary.tokenize([text])[0])
        is_plain = UNKNOWN not in ids and all(
            sum(bool(vocabulary.folded[token]) for token in word) <= 1 for word in vocabulary.group(ids)
        )
        if typed[-1].endswith((",", ":")) and not is_plain:
            return cls([], typed)
        ids = [token for token in ids if token != UNKNOWN]
        return cls(ids, [] if vocabulary.text(ids).split() == typed else typed)
