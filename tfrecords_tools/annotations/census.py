"""Counts what training would see of each split's captions."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tfrecords_tools.annotations.listing import CaptionedImage
from tfrecords_tools.text import tokenizers
from tfrecords_tools.text.vocabulary import UNKNOWN, Vocabulary, default_min_count


@dataclasses.dataclass(frozen=True)
class Counts:
    """Of one split."""

    images: int
    captions: int
    lengths: list[int]  # In words: the shortest, the median, the 95th percentile and the longest.
    unknown_rate: float  # The share of its words that are outside the vocabulary.


@dataclasses.dataclass(frozen=True)
class Census:
    tokenizer: tokenizers.Tokenizer
    min_count: int
    words: int  # In the vocabulary, without the end and the unknown word.
    splits: dict[str, Counts]

    @classmethod
    def of(
        cls,
        images: Sequence[CaptionedImage],
        tokenizer: tokenizers.Tokenizer | None = None,
        min_count: int | None = None,
    ) -> "Census":
        """The tokenizer and the vocabulary come from the training split alone, as in training."""
        members = {split: [i for i in images if i.split == split] for split in ("train", "val", "test")}
        captions = {split: [c for i in held for c in i.captions] for split, held in members.items()}
        tokenizer = tokenizer or tokenizers.detect(captions["train"] or captions["val"] + captions["test"])
        words = {split: tokenizers.tokenize(held, tokenizer) for split, held in captions.items() if held}
        min_count = min_count or default_min_count(len(captions["train"]))
        vocabulary = Vocabulary.build(words.get("train", []), min_count, tokenizer)
        splits = {}
        for split, held in words.items():
            lengths = [len(caption) for caption in held]
            marks = np.percentile(lengths, [0, 50, 95, 100], method="inverted_cdf").tolist()
            unknown = sum(vocabulary.encode(caption).count(UNKNOWN) for caption in held)
            splits[split] = Counts(len(members[split]), len(held), marks, unknown / max(1, sum(lengths)))
        return cls(tokenizer, min_count, len(vocabulary) - 2, splits)
