"""Tokens to ids and back. A token is a word, or with SentencePiece a piece of one."""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal, get_args

import regex

from tfrecords_tools.io import storage
from tfrecords_tools.io.errors import require
from tfrecords_tools.io.storage import short_digest
from tfrecords_tools.text import pieces, tokenizers, upgrade
from tfrecords_tools.text.pieces import LINE_BREAK, SPACE

if TYPE_CHECKING:
    import tensorflow as tf

END = 0  # Also starts a caption, and pads it.
UNKNOWN = 1
_SPECIAL = ("<the end>", "<unknown word>")  # No real token holds a space.
_USUAL_MIN_COUNT = 5

Tokenizer = Literal["sentencepiece", tokenizers.Tokenizer]
# What a user may ask for. `words` is `ptb`, or `characters` for an unspaced script.
TokenizerChoice = Literal[Tokenizer, "words"]


def default_min_count(captions: int) -> int:
    """How often a token must occur among this many training captions. Small sets need their rare ones."""
    return 1 if captions < 1_000 else 2 if captions < 10_000 else _USUAL_MIN_COUNT


def capitalized(text: tf.Tensor) -> tf.Tensor:
    """Strings with their first letters in upper case. Core ops only."""
    import tensorflow as tf

    first = tf.strings.upper(tf.strings.regex_replace(text, "^(.).*", r"\1"), "utf-8")
    return first + tf.strings.regex_replace(text, "^.", "", replace_global=False)


def choose_tokenizer(choice: TokenizerChoice | None, corpora: Sequence[Sequence[str]]) -> Tokenizer:
    """The tokenizer that a choice stands for, given each data folder's captions."""
    if choice == "words":
        return "characters" if "characters" in map(tokenizers.detect, corpora) else "ptb"
    return choice or "sentencepiece"


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """A model's tokens, with the rules that split captions into them.

    Attributes:
        words: The token of each id. The first two stand for the end and for an unknown token.
        tokenizer: The tokenizer's name.
        script_rules: Whether a word tokenizer applies its rules for Hebrew and Turkish.
        sentences: Whether a word tokenizer's captions are written with a capital and a full stop.
    """

    words: tuple[str, ...] = _SPECIAL
    tokenizer: Tokenizer = "ptb"
    script_rules: bool = dataclasses.field(default=True, compare=False)
    sentences: bool = dataclasses.field(default=False, compare=False)

    @classmethod
    def build(
        cls, captions: Sequence[Sequence[str]], min_count: int | None = None, tokenizer: Tokenizer = "ptb"
    ) -> Vocabulary:
        """The words that occur `min_count` times or more in tokenized captions, the commonest first."""
        min_count = min_count or default_min_count(len(captions))
        counts = collections.Counter(word for caption in captions for word in caption)
        kept = sorted((w for w in counts if counts[w] >= min_count), key=lambda w: (-counts[w], w))
        return cls(tokenizer=tokenizer).extended(kept)

    def learn(self, corpora: Sequence[Sequence[str]], min_count: int | None = None) -> Vocabulary:
        """Adds the tokens of training captions.

        Args:
            corpora: Each data folder's captions, as typed. A small one beside others keeps its rare tokens.
            min_count: How often a token must occur. By default, it follows from the number of captions.

        Returns:
            This vocabulary, with the new tokens at its end.
        """
        together = [*itertools.chain(*corpora)]
        learnt = self._with_tokens_of(together, min_count or default_min_count(len(together)))
        for captions in corpora if len(corpora) > 1 else ():
            own_count = default_min_count(len(captions))
            if own_count < _USUAL_MIN_COUNT or self.has_pieces:
                learnt = learnt._with_tokens_of(captions, own_count)
        return learnt

    def _with_tokens_of(self, captions: Sequence[str], min_count: int) -> Vocabulary:
        if self.has_pieces:
            return self.extended(pieces.learn(captions, min_count, self.words[2:]))
        return self.extended(Vocabulary.build(self.tokenize(captions), min_count).words)

    def extended(self, words: Iterable[str]) -> Vocabulary:
        """This vocabulary with any new tokens added at its end, so that every id keeps its meaning."""
        return dataclasses.replace(self, words=tuple(dict.fromkeys([*self.words, *words])))

    def as_pieces(self) -> Vocabulary:
        """A SentencePiece vocabulary in which each word of this one is a piece."""
        if self.has_pieces:
            return self
        words = (word for word in self.words if word[0].isalnum())
        spaced = (word if tokenizers.is_unspaced(word) else SPACE + word for word in words)
        return Vocabulary(tokenizer="sentencepiece").extended(spaced)

    def __len__(self) -> int:
        return len(self.words)

    @property
    def has_pieces(self) -> bool:
        return self.tokenizer == "sentencepiece"

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}

    @functools.cached_property
    def starts_word(self) -> list[bool]:
        """Whether each token begins a word. In an unspaced script, each piece counts as a word."""
        return [
            not self.has_pieces or word in _SPECIAL or word[0] == SPACE or tokenizers.is_unspaced(word)
            for word in self.words
        ]

    @functools.cached_property
    def folded(self) -> tuple[str, ...]:
        """Each token as a list of words has it: in lower case, and without the punctuation around it."""
        if not self.has_pieces:
            return self.words
        around = regex.compile(rf"^[{SPACE}{LINE_BREAK}\p{{P}}]+|\p{{P}}+$")
        return tuple(around.sub("", word).lower() for word in self.words)

    def tokenize(self, captions: Sequence[str]) -> list[list[str]]:
        """Each caption's tokens, by the rules that this vocabulary was built with."""
        if self.tokenizer == "sentencepiece":
            return list(pieces.split(captions, self.words[2:]))
        return tokenizers.tokenize(captions, self.tokenizer, self.script_rules)

    def encode(self, words: Iterable[str]) -> list[int]:
        return [self.ids.get(word, UNKNOWN) for word in words]

    def id_to_token(self, ids: tf.Tensor) -> tf.Tensor:
        """Each id's token, with "" for the end."""
        import tensorflow as tf

        return tf.gather(["", *self.words[1:]], ids)

    def decode(self, ids: tf.Tensor) -> tf.Tensor:
        """Ids [..., T], padded with END, as text [...]. Core ops only."""
        import tensorflow as tf

        if self.tokenizer != "sentencepiece":
            text = tokenizers.join(self.id_to_token(ids), self.tokenizer)
            return tf.where(text == "", "", capitalized(text) + ".") if self.sentences else text
        text = tf.strings.reduce_join(self.id_to_token(ids), axis=-1)
        text = tf.strings.regex_replace(text, f"{SPACE}*{LINE_BREAK}{SPACE}*", LINE_BREAK)
        return tf.strings.strip(tf.strings.regex_replace(text, f"{SPACE}+", " "))

    def text(self, ids: Iterable[int]) -> str:
        """What `decode` gives for one caption's ids, without TensorFlow."""
        tokens = (self.words[number] for number in ids if number != END)
        if self.tokenizer == "sentencepiece":
            return pieces.normalize_spacing("".join(tokens))
        text = tokenizers.detokenize(tokens, self.tokenizer)
        return f"{text[0].upper()}{text[1:]}." if self.sentences and text else text

    def group(self, ids: Iterable[int]) -> list[list[int]]:
        """One caption's ids, word by word. A piece that is only a space belongs to the word after it."""
        words: list[list[int]] = []
        for number in itertools.takewhile(lambda number: number != END, ids):
            if not words or (self.starts_word[number] and self.words[words[-1][-1]] != SPACE):
                words.append([])
            words[-1].append(number)
        return words

    def whole_words(self, ids: Iterable[int]) -> list[str]:
        """One caption's words, each with the punctuation that touches it."""
        joined = ("".join(self.words[number] for number in word) for word in self.group(ids))
        words = [pieces.single_spaced(word) for word in joined]  # A name may be several words.
        if self.sentences and words:
            words[0] = words[0][0].upper() + words[0][1:]
            words[-1] += "."
        return words

    @property
    def digest(self) -> str:
        return short_digest(json.dumps(self.words).encode())

    def save(self, path: str) -> None:
        rules = {"tokenizer": self.tokenizer, "script_rules": self.script_rules, "sentences": self.sentences}
        storage.write_json(path, {**rules, "words": self.words})

    @classmethod
    def read(cls, path: str) -> Vocabulary:
        stored = storage.read_json(path)
        require(
            isinstance(stored, dict)
            and isinstance(stored.get("words"), list)
            and stored.get("tokenizer") in get_args(Tokenizer),
            f"{path} is damaged, or from a newer vrcda. Restore it from a copy, or upgrade vrcda.",
        )
        stored = upgrade.vocabulary(stored)
        return cls(tuple(stored["words"]), stored["tokenizer"], stored["script_rules"], stored["sentences"])
