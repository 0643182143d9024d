"""What the decoders share. A caption is a row of ids, padded with END."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfrecords_tools.text.vocabulary import END, UNKNOWN

NEG_INF = -1e9  # The log-probability of a word that may not come.

# From the last words [B, S] and a state (a nest of [B, S, ·]) to log-probabilities [B, S, V] and a state.
Step = Callable[[tf.Tensor, Any], tuple[tf.Tensor, Any]]
# From log-probabilities [B, S, V], the words so far [B, S, T] and their number, to those with some NEG_INF.
Rule = Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor]


def real_words(captions: tf.Tensor) -> tf.Tensor:
    """True for the words of captions [..., T], and for their first END."""
    return tf.cumsum(tf.cast(captions == END, tf.int32), axis=-1, exclusive=True) == 0


def never_unknown(log_probs: tf.Tensor, *_: tf.Tensor) -> tf.Tensor:
    """The rule that always holds."""
    return tf.where(tf.range(log_probs.shape[-1]) == UNKNOWN, 2 * NEG_INF, log_probs)


def first_words(state: Any) -> tf.Tensor:
    """The first input [B, S] for a state: END also starts a caption."""
    first = tf.nest.flatten(state)[0]
    return tf.ensure_shape(tf.fill(tf.shape(first)[:2], END), first.shape[:2])


def start(state: Any, steps: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The first input [B, S] and empty captions [B, S, T] for a state."""
    words = first_words(state)
    return words, tf.tile(words[..., None], [1, 1, steps])


def append(captions: tf.Tensor, words: tf.Tensor, position: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.range(captions.shape[-1]) == position, words[..., None], captions)
