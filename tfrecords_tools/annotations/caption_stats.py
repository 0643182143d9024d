"""Counts what training would see of each split's captions."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tfrecords_tools.annotations.listing import CaptionedImage
from tfrecords_tools.text.pieces import LINE_BREAK
from tfrecords_tools.text.vocabulary import (
    Tokenizer,
    TokenizerChoice,
    Vocabulary,
    choose_tokenizer,
    default_min_count,
)


@dataclasses.dataclass(frozen=True)
class Counts:
    """Of one split."""

    images: int
    captions: int
    lengths: list[int]  # In words: the shortest, the median, the 95th percentile and the longest.
    unknown_rate: float  # The share of its words that the vocabulary cannot write.


@dataclasses.dataclass(frozen=True)
class CaptionStats:
    tokenizer: Tokenizer
    min_count: int
    tokens: int  # In the vocabulary, without the end and the unknown word.
    splits: dict[str, Counts]

    @classmethod
    def of(
        cls,
        images: Sequence[CaptionedImage],
        tokenizer: TokenizerChoice | None = None,
        min_count: int | None = None,
    ) -> "CaptionStats":
        """The tokenizer and the vocabulary come from the training split alone, as in training."""
        members = {split: [i for i in images if i.split == split] for split in ("train", "val", "test")}
        captions = {split: [c for i in held for c in i.captions] for split, held in members.items()}
        chosen = choose_tokenizer(tokenizer, [captions["train"] or captions["val"] + captions["test"]])
        min_count = min_count or default_min_count(len(captions["train"]))
        vocabulary = Vocabulary(tokenizer=chosen).learn([captions["train"]], min_count)
        # Words are counted with every split's tokens, since an unknown piece hides where its word begins.
        complete = vocabulary.learn([captions["val"] + captions["test"]], 1)
        # Pieces can write any word whose characters they have. A line break may become a space.
        characters = {LINE_BREAK, *vocabulary.words} if vocabulary.has_pieces else set()
        unknown_ids = {complete.ids[t] for t in complete.words[len(vocabulary) :] if not set(t) <= characters}
        splits = {}
        for split, held in captions.items():
            if held:
                lengths, unknown = [], 0
                for tokens in complete.tokenize(held):
                    words = complete.group(complete.encode(tokens))
                    lengths.append(len(words))
                    unknown += sum(not unknown_ids.isdisjoint(word) for word in words)
                marks = np.percentile(lengths, [0, 50, 95, 100], method="inverted_cdf").tolist()
                splits[split] = Counts(len(members[split]), len(held), marks, unknown / max(1, sum(lengths)))
        return cls(chosen, min_count, len(vocabulary) - 2, splits)
