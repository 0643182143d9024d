"""The one set of decoding options that `evaluate`, `caption`, `export` and the Python API take."""

import dataclasses
from typing import Annotated

from tfrecords_tools.io.errors import require
from tfrecords_tools.io.settings import Count, Weight, between, check_types

# At 1, the probability that label smoothing leaves on unlikely words spoils many samples.
SAMPLING_TEMPERATURE = 0.5


@dataclasses.dataclass(frozen=True)
class Decoding:
    beam_size: Annotated[int, between(1, 1024), "Beams an image. 1 is greedy decoding."] = 3
    n_best: Annotated[
        int, between(1, 1024), "Captions to return for an image: the best beams, or as many samples."
    ] = 1
    length_penalty: Annotated[
        float,
        between(-3, 3),
        "Rank beams by log-probability / length ** this. Above 0 favours longer captions.",
    ] = 0.0
    min_words: Annotated[int, between(0, 256), "The fewest words in a caption."] = 1
    max_words: Annotated[
        int | None, between(1, 256), "The most words in a caption. By default, as many as in training."
    ] = None
    block_repeats: Annotated[bool, "Never write a word twice in a row."] = False
    block_trigrams: Annotated[bool, "Never write the same three words in a row twice."] = False
    block_bad_endings: Annotated[bool, 'Never end after a word such as "with" or "a".'] = False
    groups: Annotated[
        int, between(1, 1024), "Split the beams into this many groups, for diverse beam search."
    ] = 1
    diversity: Annotated[Weight, "Penalty on a word that an earlier group took at that step."] = 0.5
    sample: Annotated[bool, "Sample, in place of beam search. The next three settings turn it on too."] = (
        False
    )
    temperature: Annotated[
        float | None,
        between(0.001, 100),
        f"Sample from probabilities raised to 1 / this. By default, {SAMPLING_TEMPERATURE}.",
    ] = None
    top_k: Annotated[Count, "Sample from this many of the likeliest words. 0 means all."] = 0
    top_p: Annotated[
        float, between(0.001, 1), "Sample from the likeliest words that hold this much probability."
    ] = 1.0
    seed: Annotated[Count, "Seed for sampling. The same seed and photo give the same captions."] = 0
    mu: Annotated[Weight | None, "Weight of the context pass. By default, as in training."] = None
    prefix: Annotated[str, "Text that every caption starts with, as it is typed."] = ""
    style: Annotated[str | None, "Which of the model's styles to write in. By default, its first."] = None

    def __post_init__(self) -> None:
        check_types(self)
        if self.samples:
            object.__setattr__(self, "temperature", self.temperature or SAMPLING_TEMPERATURE)
            require(self.groups == 1, "--groups is for beam search, and cannot be used with sampling.")
        else:
            require(self.n_best <= self.beam_size, f"--n_best={self.n_best} needs a --beam_size as large.")
            require(self.beam_size % self.groups == 0, "--beam_size must be a multiple of --groups.")

    @property
    def samples(self) -> bool:
        return self.sample or (self.temperature, self.top_k, self.top_p) != (None, 0, 1)
