"""Decoders that pick one word a step and never look back."""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfrecords_tools.text.vocabulary import END
from vrcda_tf.decoding import tokens
from vrcda_tf.decoding.tokens import NEG_INF, Rule, Step


def greedy(step: Step, state: Any, steps: int, rule: Rule = tokens.never_unknown) -> tf.Tensor:
    """The likeliest word at each step: ids [B, S, T]. It compiles with XLA."""
    return decode(step, state, steps, rule, lambda scores, _: tf.argmax(scores, -1, tf.int32))[0]


def sample(
    step: Step,
    state: Any,
    draws: tf.Tensor,
    rule: Rule = tokens.never_unknown,
    temperature: float = 1.0,
    top_k: int = 0,
    top_p: float = 1.0,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Ids [B, S, T] picked by uniform `draws` [B, S, T], and the model's log-probabilities [B, S]."""

    def pick(scores: tf.Tensor, position: tf.Tensor) -> tf.Tensor:
        scores, words = tf.math.top_k(scores, min(top_k or scores.shape[-1], scores.shape[-1]))
        shares = tf.nn.softmax(tf.where(scores > NEG_INF, scores / temperature, NEG_INF))
        shares = tf.where(tf.cumsum(shares, -1, exclusive=True) < top_p, shares, 0.0)
        before = tf.cumsum(shares, -1, exclusive=True)
        point = draws[:, :, position, None] * tf.reduce_sum(shares, -1, keepdims=True)
        rank = tf.reduce_sum(tf.cast((before <= point) & (shares > 0), tf.int32), -1) - 1
        return tf.gather(words, tf.maximum(rank, 0), batch_dims=2)

    return decode(step, state, draws.shape[-1], rule, pick)


def draw(log_probs: tf.Tensor, uniform: Callable[[str, tf.Tensor], tf.Tensor]) -> tf.Tensor:
    """One word from each distribution [B, S, V], by the Gumbel-max trick on `uniform(name, shape)`.

    It draws a block of words, and then a word of that block, which takes 2 √V random numbers in place of V.
    """

    def gumbel_max(name: str, scores: tf.Tensor) -> tf.Tensor:
        return tf.argmax(scores - tf.math.log(-tf.math.log(uniform(name, tf.shape(scores)))), -1, tf.int32)

    side = math.isqrt(log_probs.shape[-1] - 1) + 1
    padded = tf.pad(log_probs, [[0, 0], [0, 0], [0, side**2 - log_probs.shape[-1]]], constant_values=NEG_INF)
    blocks = tf.reshape(padded, [*tf.unstack(tf.shape(log_probs)[:2]), side, side])
    block = gumbel_max("block", tf.math.log(tf.reduce_sum(tf.exp(blocks), -1)))
    return side * block + gumbel_max("word", tf.gather(blocks, block, batch_dims=2))


def decode(
    step: Step, state: Any, steps: int, rule: Rule, pick: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
) -> tuple[tf.Tensor, tf.Tensor]:
    """Ids [B, S, T] chosen by `pick(log_probs, position)`, and the model's log-probabilities [B, S]."""

    def should_continue(position: tf.Tensor, words: tf.Tensor, *_: Any) -> tf.Tensor:
        return (position < steps) & ((position == 0) | tf.reduce_any(words != END))

    def advance(
        position: tf.Tensor, words: tf.Tensor, state: Any, captions: tf.Tensor, total: tf.Tensor
    ) -> Any:
        alive = (position == 0) | (words != END)
        log_probs, state = step(words, state)
        log_probs = rule(log_probs, captions, position)
        words = tf.where(alive, pick(log_probs, position), END)
        total += tf.where(alive, tf.gather(log_probs, words, batch_dims=2), 0.0)
        return position + 1, words, state, tokens.append(captions, words, position), total

    words, captions = tokens.start(state, steps)
    first = (tf.constant(0), words, state, captions, tf.zeros_like(words, tf.float32))
    return tf.while_loop(should_continue, advance, first)[-2:]
