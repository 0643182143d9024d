"""Which tokens may come next. The options speak of whole words, whatever the tokens are."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfrecords_tools.io.errors import require
from tfrecords_tools.text.pieces import SPACE
from tfrecords_tools.text.vocabulary import END, Vocabulary
from tfrecords_tools.text.word_lists import BAD_ENDINGS, FULL_STOPS
from vrcda_tf.decoding import words
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.decoding.prefix import Prefix
from vrcda_tf.decoding.tokens import NEG_INF, Rule, never_unknown

_KEYS = 2**22  # A word's key is the sum of its tokens' keys, which int32 must hold.


class _Written(NamedTuple):
    """The words of captions so far."""

    keys: tf.Tensor  # [B, S, W]. Words that differ only in case and punctuation have the same key.
    count: tf.Tensor  # [B, S, 1]
    next_starts: tf.Tensor  # [B, S, V]: whether each token would begin a new word.

    def last(self, back: int) -> tf.Tensor:
        """The key [B, S, 1] of the last word, or of one so many before it. It is 0 if there is none."""
        wanted = tf.range(self.keys.shape[-1]) == self.count - 1 - back
        return tf.reduce_sum(tf.where(wanted, self.keys, 0), -1, keepdims=True)


def make_rule(options: Decoding, vocabulary: Vocabulary, steps: int) -> Rule:
    """The rule that the options ask for, for captions of up to `steps` tokens."""
    most_words = options.max_words or steps
    require(
        options.min_words <= most_words,
        f"--min_words is above the {most_words} words allowed. Raise --max_words.",
    )
    prefix = Prefix.of(options.prefix, vocabulary).ids
    require(
        len(prefix) <= steps and len(vocabulary.group(prefix)) <= most_words,
        "--prefix is longer than a caption may be. Raise --max_words.",
    )
    keys, ids = _keys(vocabulary), np.arange(len(vocabulary), dtype=np.int32)
    bad_keys = np.unique(keys[[word in BAD_ENDINGS for word in vocabulary.folded]])
    ends_sentence = (ids == END) | ((keys == 0) & [not FULL_STOPS.isdisjoint(w) for w in vocabulary.words])
    is_blank = np.array([not word.replace(SPACE, " ").strip() for word in vocabulary.words])
    counts_words = vocabulary.has_pieces and options.max_words
    blocks_words = options.block_repeats or options.block_trigrams or options.block_bad_endings

    def rule(log_probs: tf.Tensor, captions: tf.Tensor, position: tf.Tensor) -> tf.Tensor:
        blocked = (ids == END) & (position < options.min_words)
        if blocks_words or counts_words or options.min_words > 1:
            written = _read(captions, position, keys, vocabulary)
            blocked = (ids == END) & (written.count < options.min_words)
        if options.min_words and is_blank.any():  # A piece that is only a space is no word.
            is_empty = tf.reduce_all(tf.gather(is_blank | (ids == END), captions), -1, keepdims=True)
            blocked |= is_empty & ((ids == END) | (is_blank & ((position > 0) | (steps == 1))))
        if options.block_repeats or options.block_trigrams:
            blocked |= _repeats(written, keys, options) & (keys != 0)
        if options.block_bad_endings:
            blocked |= ends_sentence & tf.reduce_any(written.last(0) == bad_keys, -1, keepdims=True)
            is_last = (written.count == most_words - 1) | (position == steps - 1)
            blocked |= np.isin(keys, bad_keys) & written.next_starts & is_last
        if counts_words:
            log_probs, full = _end_when_full(log_probs, written, most_words)
            blocked &= ~(full & (ids == END))
        if prefix:
            if options.prefix[-1].isalnum() or options.prefix[-1].isspace():  # Its last word is whole.
                blocked |= (~np.array(vocabulary.starts_word) & (keys != 0)) & (position == len(prefix))
            given = tf.gather(prefix + [-1] * (steps - len(prefix)), position)
            blocked = tf.where(given >= 0, ids != given, blocked)
        return never_unknown(tf.where(blocked, NEG_INF, log_probs))

    return rule


def _keys(vocabulary: Vocabulary) -> np.ndarray:
    """A random number [V] for each token, shared by those that fold alike, and 0 for mere punctuation."""
    distinct = dict.fromkeys(vocabulary.folded)
    numbers = 1 + np.random.default_rng(0).choice(_KEYS, len(distinct), replace=False)
    key_of = dict(zip(distinct, numbers, strict=True)) | {"": 0, vocabulary.folded[END]: 0}
    return np.array([key_of[word] for word in vocabulary.folded], np.int32)


def _read(captions: tf.Tensor, position: tf.Tensor, keys: np.ndarray, vocabulary: Vocabulary) -> _Written:
    members = words.membership(captions, vocabulary)
    word_keys = tf.reduce_sum(tf.where(members, tf.gather(keys, captions)[..., None, :], 0), -1)
    count = tf.reduce_sum(tf.cast(words.starts(captions, vocabulary), tf.int32), -1, keepdims=True)
    last = tf.gather(captions, tf.maximum(position - 1, 0), axis=2)[..., None]
    next_starts = tf.constant(vocabulary.starts_word) & (last != vocabulary.ids.get(SPACE, -1))
    return _Written(word_keys, count, next_starts | (position == 0))


def _repeats(written: _Written, keys: np.ndarray, options: Decoding) -> tf.Tensor:
    """Whether each token [B, S, V] would complete a repeat of the word before it, or of a trigram."""
    padded = tf.pad(written.keys, [[0, 0], [0, 0], [2, 0]], constant_values=-1)

    def forbidden(back: int) -> tf.Tensor:
        """The keys [B, S, ·] that may not follow the word that is `back` before the last."""
        found = [written.last(back)] if options.block_repeats else []
        if options.block_trigrams:
            earlier = (padded[..., :-2] == written.last(back + 1)) & (padded[..., 1:-1] == written.last(back))
            earlier &= tf.range(written.keys.shape[-1]) < written.count - back
            found.append(tf.where(earlier, written.keys, -1))
        return tf.concat(found, -1)

    as_new_word = tf.reduce_any(forbidden(0)[..., None] == keys, 2)
    as_last_word = tf.reduce_any((forbidden(1) - written.last(0))[..., None] == keys, 2)
    return (written.next_starts & as_new_word) | (~written.next_starts & as_last_word)


def _end_when_full(log_probs: tf.Tensor, written: _Written, most_words: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Where a caption has all its words [B, S, 1], the end takes the probability of beginning another."""
    is_end, full = tf.range(log_probs.shape[-1]) == END, written.count >= most_words
    closes = written.next_starts | is_end
    ending = tf.math.log(tf.reduce_sum(tf.where(closes, tf.exp(log_probs), 0.0), -1, keepdims=True) + 1e-30)
    return tf.where(full & closes, tf.where(is_end, ending, NEG_INF), log_probs), full
