"""The chance that a caption has no plain error: a logistic regression, fitted to judged captions."""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from vrcda_tf.layers.copying import Candidates
from vrcda_tf.models.captioner import log_prob_of

_NO_NAME = -15.0  # The SigLIP logit that stands in for a caption that holds no candidate.


def log_prob_and_entropy(log_probs: tf.Tensor, words: tf.Tensor) -> tf.Tensor:
    """A `Score` with two numbers [..., 2] for each word."""
    return tf.stack([log_prob_of(log_probs, words), -tf.reduce_sum(tf.exp(log_probs) * log_probs, -1)], -1)


def confidence_features(
    details: Mapping[str, tf.Tensor],
    real: tf.Tensor,
    is_copied: tf.Tensor,
    candidates: Candidates,
    is_written: tf.Tensor,
    style: int,
) -> tf.Tensor:
    """What speaks for and against each caption, and SigLIP's vector for its image: [B, 10 + C].

    Args:
        details: Of its tokens, [B, T, ...], with the score `log_prob_and_entropy`.
        real: Which of those the model chose, [B, T].
        is_copied: Which of those are names, [B, T].
        candidates: Its image's names.
        is_written: Which of those it holds, [B, K].
        style: The number of its style.
    """
    log_probs, entropies = (tf.where(real, x, 0.0) for x in tf.unstack(details["log_prob"], axis=-1))
    logits = candidates.logits - candidates.bonus
    best_written = tf.reduce_max(tf.where(is_written, logits, _NO_NAME), -1)
    own_written = is_written & (candidates.bonus > 0)
    own_gap = tf.reduce_max(tf.where(own_written, tf.reduce_max(logits, -1, True) - logits, 0.0), -1)
    total = tf.reduce_sum(log_probs, -1)
    features = [
        total,
        tf.reduce_min(log_probs, -1),
        tf.reduce_sum(tf.where(is_copied, log_probs, 0.0), -1),
        tf.reduce_sum((1 - details.get("beta", 0.0)) * entropies, -1),  # Doubt about what the image shows.
        tf.reduce_sum(tf.cast(real, tf.float32), -1),
        best_written,
        tf.reduce_max(logits, -1) - best_written,
        tf.cast(tf.reduce_any(own_written, -1), tf.float32),
        own_gap,
        tf.zeros_like(total) + (style > 0),
    ]
    return tf.concat([tf.stack(features, -1), candidates.image], -1)


def confidence(features: tf.Tensor, calibration: Sequence[float]) -> tf.Tensor:
    *weights, bias = calibration
    return tf.sigmoid(tf.reduce_sum(features * weights, -1) + bias)
