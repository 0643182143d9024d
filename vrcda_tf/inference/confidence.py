"""The chance that a caption has no plain error: a logistic regression, fitted to judged captions."""

from collections.abc import Sequence

import tensorflow as tf

from vrcda_tf.layers.copying import Candidates

_NO_NAME = -15.0  # The SigLIP logit that stands in for a caption that holds no candidate.


def confidence_features(
    log_probs: tf.Tensor, real: tf.Tensor, candidates: Candidates, is_written: tf.Tensor, style: int
) -> tf.Tensor:
    """What speaks for and against each caption, [B, 8].

    Args:
        log_probs: Of its tokens, [B, T].
        real: Which of those the model chose, [B, T].
        candidates: Its image's names.
        is_written: Which of those it holds, [B, K].
        style: The number of its style.
    """
    log_probs, logits = tf.where(real, log_probs, 0.0), candidates.logits - candidates.bonus
    best_written = tf.reduce_max(tf.where(is_written, logits, _NO_NAME), -1)
    own_written = is_written & (candidates.bonus > 0)
    own_gap = tf.reduce_max(tf.where(own_written, tf.reduce_max(logits, -1, True) - logits, 0.0), -1)
    total = tf.reduce_sum(log_probs, -1)
    features = [
        total,
        tf.reduce_min(log_probs, -1),
        tf.reduce_sum(tf.cast(real, tf.float32), -1),
        best_written,
        tf.reduce_max(logits, -1) - best_written,
        tf.cast(tf.reduce_any(own_written, -1), tf.float32),
        own_gap,
        tf.zeros_like(total) + (style > 0),
    ]
    return tf.stack(features, -1)


def confidence(features: tf.Tensor, calibration: Sequence[float]) -> tf.Tensor:
    *weights, bias = calibration
    return tf.sigmoid(tf.reduce_sum(features * weights, -1) + bias)
