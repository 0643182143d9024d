"""The learnt gate on words that a caption holds already."""

import numpy as np
import pytest
import tensorflow as tf

from tests import tiny
from tfrecords_tools.io.errors import UserError
from tfrecords_tools.text.vocabulary import END
from vrcda_tf.layers.randomness import RandomKey
from vrcda_tf.layers.repetition import mark_written
from vrcda_tf.models.config import ModelConfig


def steps_of(model, batch, captions):
    """Each step's log-probabilities [B, S, T, V] and h2 [B, S, T, D], by a plain loop."""
    memory = model.prepare(batch.regions, batch.mask)
    words, state, found = captions[..., 0] * END, model.initial_state(memory, captions.shape[1]), []
    for t in range(captions.shape[-1]):
        log_probs, state, _ = model.step(memory, words, state)
        found.append((log_probs, state[0].h2))
        words = captions[..., t]
    return [tf.stack(values, 2) for values in zip(*found, strict=True)]


def test_the_gate_is_added_to_the_logits_of_the_words_so_far():
    model, batch = tiny.make_model("updown", repeat_gate=True, spread=0.3), tiny.make_batch()
    found, hidden = (x.numpy() for x in steps_of(model, batch, batch.captions))
    (kernel, bias), (w, b) = ([x.numpy() for x in own.weights] for own in (model.logits, model.repeat_gate))
    logits = hidden @ kernel + bias
    for image, caption, t in np.ndindex(*batch.captions.shape):
        for word in set(batch.captions[image, caption, :t].numpy()) - {END}:
            logits[image, caption, t, word] += 8 * (hidden[image, caption, t] @ w + b)
    np.testing.assert_allclose(
        np.exp(found), np.exp(logits) / np.exp(logits).sum(-1, keepdims=True), atol=1e-5
    )


def test_a_names_singular_and_plural_are_one_word():
    written = mark_written(tf.zeros([1, 3, 9], tf.bool), tf.constant([[4, 6, 7]]), vocabulary_size=5)
    assert [np.flatnonzero(row).tolist() for row in written[0]] == [[4], [5, 6], [7, 8]]


def test_training_has_the_plain_loops_gradient_by_the_gate():
    rates = dict.fromkeys(("dropout", "output_dropout", "draft_dropout"), 0)
    model, batch = tiny.make_model("vrcda", repeat_gate=True, spread=0.3, **rates), tiny.make_batch()
    key, weights = RandomKey("test", 0), model.repeat_gate.weights
    with tf.GradientTape(persistent=True) as tape:
        forced = model.teacher_force(model.prepare(batch.regions, batch.mask, key), batch.captions, key)
        stepped = tf.gather(steps_of(model, batch, batch.captions)[0], batch.captions, batch_dims=3)
        losses = [tf.where(batch.caption_mask, x, 0.0) for x in (forced["log_prob"], stepped)]
    for found, expected in zip(*(tape.gradient(loss, weights) for loss in losses), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-3, rtol=1e-3)
        assert np.abs(expected).max() > 0


def test_it_is_for_the_up_down_family():
    with pytest.raises(UserError, match="--repeat_gate is for the Up-Down family"):
        ModelConfig("transformer", repeat_gate=True)
