"""Whole words in a caption's tokens, inside the graph. W counts words, and is padded to the T of tokens."""

import tensorflow as tf

from tfrecords_tools.text.pieces import SPACE
from tfrecords_tools.text.vocabulary import END, Vocabulary, capitalized


def starts(ids: tf.Tensor, vocabulary: Vocabulary) -> tf.Tensor:
    """Whether each token of captions [..., T] begins a word, as `Vocabulary.group` has it."""
    before = tf.concat([tf.zeros_like(ids[..., :1]) + END, ids[..., :-1]], -1)
    begins = tf.gather(vocabulary.starts_word, ids) & (before != vocabulary.ids.get(SPACE, -1))
    return (begins | (before == END)) & (ids != END)


def membership(ids: tf.Tensor, vocabulary: Vocabulary, with_end: bool = False) -> tf.Tensor:
    """Whether each word holds each token, [..., W, T]. With `with_end`, the end is one more word."""
    numbers = tf.cumsum(tf.cast(starts(ids, vocabulary), tf.int32), -1) - 1
    numbers = tf.where(ids == END, numbers + 1 if with_end else -1, numbers)
    return numbers[..., None, :] == tf.range(ids.shape[-1])[:, None]


def detokenize(ids: tf.Tensor, vocabulary: Vocabulary) -> tf.Tensor:
    """The words [..., W] of captions [..., T], padded with ""."""
    tokens = tf.where(membership(ids, vocabulary), vocabulary.id_to_token(ids)[..., None, :], "")
    words = tf.strings.strip(tf.strings.regex_replace(tf.strings.reduce_join(tokens, axis=-1), SPACE, " "))
    if not vocabulary.sentences:
        return words
    places, count = tf.range(ids.shape[-1]), tf.reduce_sum(tf.cast(ids != END, tf.int32), -1, keepdims=True)
    return tf.where(places == 0, capitalized(words), words) + tf.where(places == count - 1, ".", "")


def by_word(details: dict[str, tf.Tensor], ids: tf.Tensor, vocabulary: Vocabulary) -> dict[str, tf.Tensor]:
    """Turns each token's details [B, T, ·] into each word's [B, W, ·], which are 0 past the caption's end.

    A word's `log_prob` is the sum of its tokens'. Its other details are those of its first token.
    """
    members = tf.cast(membership(ids, vocabulary), tf.float32)
    firsts = members * tf.cast(starts(ids, vocabulary), tf.float32)[:, None]
    grouped = {}
    for name, value in details.items():
        columns = tf.cast(value if value.shape.rank == 3 else value[..., None], tf.float32)
        columns = (members if name == "log_prob" else firsts) @ tf.where(ids[..., None] == END, 0.0, columns)
        grouped[name] = columns if value.shape.rank == 3 else columns[..., 0]
    return grouped
