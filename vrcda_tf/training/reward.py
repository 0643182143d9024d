"""SCST's rewards over ids, in static shapes and integer arithmetic, so that they compile into its step.

SentencePiece's ids hold capitals and punctuation, so a sample that drops them matches its references less.
"""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfrecords_tools.text.vocabulary import END, UNKNOWN, Vocabulary
from tfrecords_tools.text.word_lists import FUNCTION_WORDS
from vrcda_tf.models import plugins
from vrcda_tf.runs.settings import Training

# From captions [B, S, T] and their image's references [B, M, L], each with its mask, to scores [B, S].
RewardFunction = Callable[[tf.Tensor, tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor]

_ORDERS = 4
_SIGMA = 6.0
_MULTIPLIER = 0x5851F42D4C957F2D  # Odd and large. Two of a million n-grams collide once in 10 ** 7 corpora.
_CHUNK = 2048  # Images whose n-grams are held at once.


def make_reward(settings: Training, vocabulary: Vocabulary, references: tf.RaggedTensor) -> RewardFunction:
    """The reward that the settings ask for, given the training captions as ids [image, caption, word]."""
    registered = plugins.find("reward", settings.reward)
    main = registered(vocabulary, references) if registered else Reward.of(references)
    content_of = _content_words(vocabulary)

    def content(ids: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        return tf.where(mask, tf.gather(content_of, tf.where(ids < len(vocabulary), ids, UNKNOWN)), END)

    def reward(captions: tf.Tensor, mask: tf.Tensor, *truth: tf.Tensor) -> tf.Tensor:
        total, words = main(captions, mask, *truth), content(captions, mask)
        if settings.bleu_weight:
            total += settings.bleu_weight * bleu(captions, mask, *truth)
        if settings.repeat_penalty:
            total -= settings.repeat_penalty * repeats(words, words != END)
        if settings.precision_penalty:
            is_supported = tf.reduce_any(words[..., None, None] == content(*truth)[:, None, None], [3, 4])
            total -= settings.precision_penalty * _sum((words != END) & ~is_supported)
        return total

    return reward


def _content_words(vocabulary: Vocabulary) -> np.ndarray:
    """A number [V] for the content word that each token begins, whatever its case and number, or END."""
    stems = [
        word.removesuffix("s").removesuffix("e") if starts and word not in FUNCTION_WORDS else ""
        for word, starts in zip(vocabulary.folded, vocabulary.starts_word, strict=True)
    ]
    return np.unique(["", "", *stems[2:]], return_inverse=True)[1].astype(np.int32)


def bleu(captions: tf.Tensor, mask: tf.Tensor, references: tf.Tensor, reference_mask: tf.Tensor) -> tf.Tensor:
    """Each caption's BLEU-4 [B, S], with pycocoevalcap's smoothing and the closest reference's length."""
    keys, real = _hash(captions, mask)  # [n, B, S, T]
    their_keys, their_real = (x[:, :, None] for x in _hash(references, reference_mask))  # [n, B, 1, M, L]
    counts = _count(keys, keys, real)
    allowed = tf.reduce_max(_count(keys[:, :, :, None], their_keys, their_real), 3)
    matches = tf.reduce_sum(tf.where(real, tf.minimum(counts, allowed) / tf.maximum(counts, 1), 0.0), -1)
    log_precision = tf.reduce_mean(tf.math.log(matches + 1e-15) - tf.math.log(_sum(real) + 1e-9), 0)

    lengths, their_lengths = _sum(mask), _sum(reference_mask)  # [B, S] and [B, M]
    gaps = their_lengths[:, None] - lengths[..., None]
    distances = tf.where(their_lengths[:, None] > 0, tf.abs(gaps + 0.1), np.inf)  # A tie goes to the shorter.
    closest = tf.gather(their_lengths, tf.argmin(distances, -1, tf.int32), batch_dims=1)
    return tf.exp(log_precision + tf.minimum(1 - closest / tf.maximum(lengths, 1), 0))


def repeats(captions: tf.Tensor, counted: tf.Tensor) -> tf.Tensor:
    """How many of the counted words of captions [B, S, T] have come before in their caption."""
    earlier = np.tri(captions.shape[-1], k=-1, dtype=bool)
    return _sum(counted & tf.reduce_any((captions[..., None] == captions[..., None, :]) & earlier, -1))


class _Grams(NamedTuple):
    """The n-gram that starts at each place of each caption: [n, ..., T]."""

    keys: tf.Tensor
    real: tf.Tensor
    counts: tf.Tensor  # How often it occurs in its caption.
    weights: tf.Tensor  # idf², or 0 where it is not real.
    norms: tf.Tensor  # [n, ...]: the length of the caption's tf-idf vector.


class Reward:
    """CIDEr-D. `keys` are the sorted hashes of n-grams, and `frequencies` say how many `images` hold each."""

    def __init__(self, keys: np.ndarray, frequencies: np.ndarray, images: int) -> None:
        # Variables stay out of the compiled program. The last entry ends every search.
        self._keys = tf.Variable(np.append(keys, np.iinfo(np.int64).max), trainable=False)
        self._idf = tf.Variable(np.log(images / np.append(frequencies, 1)), dtype=tf.float32, trainable=False)
        self._rarest = math.log(images)

    @classmethod
    def of(cls, references: tf.RaggedTensor) -> "Reward":
        """With the document frequencies of ids [image, caption, word]."""
        images = int(references.nrows())
        distinct = []
        for start in range(0, images, _CHUNK):
            chunk = references[start : start + _CHUNK]
            # Each image's captions in one row, with gaps that no n-gram spans, so that nothing is padded.
            gaps = tf.fill([chunk.values.nrows(), _ORDERS - 1], -1)
            rows = chunk.with_values(tf.concat([chunk.values, gaps], 1)).merge_dims(1, 2)
            keys, whole = _hash(rows.values, rows.values >= 0)
            keys, real = keys.numpy(), (whole & (rows.values >= 0)).numpy()
            bounds = itertools.pairwise(rows.row_splits.numpy())
            distinct += [np.unique(keys[:, a:b][real[:, a:b]]) for a, b in bounds]
        keys, frequencies = np.unique(np.concatenate(distinct), return_counts=True)
        # An n-gram seen once has the same IDF as an unseen one, so it is not stored.
        return cls(keys[frequencies > 1], frequencies[frequencies > 1], images)

    def __call__(
        self, captions: tf.Tensor, mask: tf.Tensor, references: tf.Tensor, reference_mask: tf.Tensor
    ) -> tf.Tensor:
        """The score [B, S] of captions [B, S, T] against their image's references [B, M, L]."""
        ours = _Grams(*(x[:, :, :, None] for x in self._grams(captions, mask)))  # [n, B, S, 1, T]
        theirs = _Grams(*(x[:, :, None] for x in self._grams(references, reference_mask)))  # [n, B, 1, M, L]
        found = _count(ours.keys, theirs.keys, theirs.real)  # [n, B, S, M, T]
        # An n-gram that occurs c times is met at c places, so each place adds 1 / c of its term.
        clipped = tf.minimum(ours.counts, found) * found * ours.weights / tf.maximum(ours.counts, 1)
        cosines = tf.math.divide_no_nan(tf.reduce_sum(clipped, -1), ours.norms * theirs.norms)

        lengths, reference_lengths = _sum(mask)[:, :, None], _sum(reference_mask)[:, None]
        penalties = tf.exp(-tf.square(lengths - reference_lengths) / (2 * _SIGMA**2))
        total = tf.reduce_sum(tf.reduce_mean(cosines, 0) * penalties, -1)
        return 10 * tf.math.divide_no_nan(total, _sum(reference_lengths > 0))

    def _grams(self, ids: tf.Tensor, mask: tf.Tensor) -> _Grams:
        keys, real = _hash(ids, mask)
        counts = _count(keys, keys, real)
        weights = tf.where(real, tf.square(self._look_up(keys)), 0.0)
        return _Grams(keys, real, counts, weights, tf.sqrt(tf.reduce_sum(counts * weights, -1)))

    def _look_up(self, keys: tf.Tensor) -> tf.Tensor:
        """Each n-gram's idf, by binary search. Under XLA, `tf.searchsorted` would read the whole table."""
        last = self._keys.shape[0] - 1

        def halve(low: tf.Tensor, high: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            middle = (low + high) // 2
            below = tf.gather(self._keys, middle) < keys
            return tf.where(below, middle + 1, low), tf.where(below, high, middle)

        first = tf.zeros_like(keys, tf.int32)
        place, _ = tf.while_loop(
            lambda *_: True, halve, (first, first + last), maximum_iterations=last.bit_length()
        )
        return tf.where(tf.gather(self._keys, place) == keys, tf.gather(self._idf, place), self._rarest)


def _hash(ids: tf.Tensor, mask: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """A key for the n-gram at each place of ids [..., T], and whether it is whole: each [n, ..., T]."""
    length = ids.shape[-1]
    ids = tf.where(mask, tf.cast(ids, tf.int64) + 1, 0)
    padded = tf.pad(ids, [[0, 0]] * (ids.shape.rank - 1) + [[0, _ORDERS]])
    key, keys, real = tf.zeros_like(ids), [], []
    for n in range(_ORDERS):
        last = padded[..., n : n + length]
        key = key * _MULTIPLIER + last  # It wraps around.
        keys.append(key)
        real.append(last > 0)
    return tf.stack(keys), tf.stack(real)


def _count(keys: tf.Tensor, among: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
    """How often each of keys [..., T] occurs among the real ones of [..., L]."""
    return _sum((keys[..., None] == among[..., None, :]) & real[..., None, :])


def _sum(mask: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(mask, tf.float32), -1)
