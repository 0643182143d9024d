"""Batched beam search, plain or diverse."""

from typing import Any, NamedTuple

import tensorflow as tf

from tfrecords_tools.text.vocabulary import END
from vrcda_tf.decoding import tokens
from vrcda_tf.decoding.tokens import NEG_INF, Rule, Step


class Finished(NamedTuple):
    """The best captions of each of G groups, K each, best first. An empty place has a score of NEG_INF."""

    captions: tf.Tensor  # [B, G, K, T]
    log_probs: tf.Tensor  # [B, G, K]
    normalized_scores: tf.Tensor  # [B, G, K]: the log-probability after the length penalty.


def beam_search(
    step: Step,
    state: Any,
    steps: int,
    rule: Rule = tokens.never_unknown,
    n_best: int = 1,
    length_penalty: float = 0.0,
    groups: int = 1,
    diversity: float = 0.0,
) -> tuple[tf.Tensor, tf.Tensor]:
    """The best captions [B, n_best, T] and their log-probabilities [B, n_best], from a state of S beams.

    A beam that ends leaves the search, and all S places are filled again from the others. Captions are
    ranked by log-probability / length ** length_penalty, where the length counts END. A caption of `steps`
    words ends there. If fewer than `n_best` are found, the rest are empty, with a log-probability of NEG_INF.
    """
    words, captions = tokens.start(state, steps)
    beams = words.shape[1]
    size = beams // groups

    def by_group(x: tf.Tensor) -> tf.Tensor:
        return tf.reshape(x, [-1, groups, size, *x.shape[2:]])

    def should_continue(position: tf.Tensor, scores: tf.Tensor, done: Finished, *_: Any) -> tf.Tensor:
        """Whether any beam could still overtake a caption that would be returned."""
        best_penalty = tf.cast(steps if length_penalty > 0 else position + 1, tf.float32) ** length_penalty
        best = tf.reduce_max(by_group(scores), -1)
        needed = done.normalized_scores[..., min(n_best, size) - 1]
        return (position < steps) & tf.reduce_any((best > NEG_INF / 2) & (best / best_penalty > needed))

    def advance(
        position: tf.Tensor,
        scores: tf.Tensor,
        done: Finished,
        words: tf.Tensor,
        state: Any,
        captions: tf.Tensor,
    ) -> Any:
        log_probs, state = step(words, state)
        totals = scores[..., None] + rule(log_probs, captions, position)
        scores, parents, words = _choose(by_group(totals), diversity)
        state, captions = tf.nest.map_structure(
            lambda x: tf.gather(x, parents, batch_dims=1), (state, captions)
        )
        captions = tokens.append(captions, words, position)

        ended = ((words == END) | (position == steps - 1)) & (scores > NEG_INF / 2)
        normalized = tf.where(ended, scores / tf.cast(position + 1, tf.float32) ** length_penalty, NEG_INF)
        new = Finished(*map(by_group, (captions, scores, normalized)))
        both = Finished(*(tf.concat(pair, 2) for pair in zip(done, new, strict=True)))
        kept = tf.math.top_k(both.normalized_scores, size).indices
        done = Finished(*(tf.gather(x, kept, batch_dims=2) for x in both))
        return position + 1, tf.where(ended, NEG_INF, scores), done, words, state, captions

    never = tf.zeros_like(words, tf.float32) + NEG_INF
    scores = tf.where(tf.range(beams) % size == 0, 0.0, never)  # Each group starts from one beam.
    done = Finished(*map(by_group, (captions, never, never)))
    done = tf.while_loop(should_continue, advance, (tf.constant(0), scores, done, words, state, captions))[2]
    return _rank(done, n_best)


def _choose(totals: tf.Tensor, diversity: float) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The best continuations of totals [B, G, K, V]: their scores, parent beams and words, each [B, G × K].

    A group counts `diversity` against a word for each earlier group's beam that takes it at this step.
    """
    _, groups, size, vocabulary = totals.shape
    chosen, taken = [], 0.0
    for group, options in enumerate(tf.unstack(totals, axis=1)):
        wanted = options - diversity * taken if group else options
        best = tf.math.top_k(tf.reshape(wanted, [-1, size * vocabulary]), size).indices
        scores = tf.gather(tf.reshape(options, [-1, size * vocabulary]), best, batch_dims=1)
        words = best % vocabulary
        chosen.append((scores, group * size + best // vocabulary, words))
        if group + 1 < groups:
            taken += tf.reduce_sum(tf.one_hot(tf.where(scores > NEG_INF / 2, words, -1), vocabulary), 1, True)
    scores, parents, words = (tf.concat(parts, 1) for parts in zip(*chosen, strict=True))
    return scores, parents, words


def _rank(done: Finished, n_best: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Each group's best caption, then each group's second, and so on, with no caption twice."""
    _, groups, size, _ = done.captions.shape
    beams = groups * size
    done = Finished(*(tf.experimental.numpy.swapaxes(x, 1, 2) for x in done))  # [B, K, G]
    order = tf.math.top_k(done.normalized_scores, groups).indices
    captions, log_probs, normalized = (
        tf.reshape(tf.gather(x, order, batch_dims=2), [-1, beams, *x.shape[3:]]) for x in done
    )
    places = tf.range(beams)
    same = tf.reduce_all(captions[:, :, None] == captions[:, None], -1) & (normalized > NEG_INF)[:, None]
    good = (normalized > NEG_INF) & ~tf.reduce_any(same & (places < places[:, None]), -1)
    best = tf.math.top_k(tf.where(good, -places, -places - beams), n_best).indices
    captions, log_probs = tf.where(good[..., None], captions, END), tf.where(good, log_probs, NEG_INF)
    return tf.gather(captions, best, batch_dims=1), tf.gather(log_probs, best, batch_dims=1)
