import collections

import numpy as np
import pytest
import tensorflow as tf

from tests.decoding.trigrams import Trigrams, words_of
from tfrecords_tools.text.vocabulary import END, UNKNOWN
from vrcda_tf.decoding.sampling import draw, sample
from vrcda_tf.decoding.tokens import NEG_INF
from vrcda_tf.layers.randomness import RandomKey

DRAWS = 20_000


def shares(log_probs, temperature=1.0, top_k=5, top_p=1.0):
    p = np.exp(log_probs.astype(float) / temperature) * (np.arange(5) != UNKNOWN)
    kept = []
    likeliest = np.argsort(-p)[:top_k]
    for word in likeliest:
        if p[kept].sum() < top_p * p[likeliest].sum():
            kept.append(word)
    p *= np.isin(np.arange(5), kept)
    return p / p.sum()


@pytest.mark.parametrize(
    "options", [{}, {"temperature": 0.5}, {"top_k": 2}, {"top_p": 0.7}, {"temperature": 2.0, "top_k": 3}]
)
def test_captions_come_as_often_as_they_should(options):
    model = Trigrams(3, images=1)
    draws = tf.random.stateless_uniform([1, DRAWS, 2], [0, 0])
    ids, log_probs = sample(model.step, model.state(DRAWS), draws, **options)
    counts = collections.Counter(map(tuple, ids[0].numpy().tolist()))
    for first, share in enumerate(shares(model.table[0, END, END], **options)):
        after = np.eye(5)[END] if first == END else shares(model.table[0, END, first], **options)
        for second, expected in enumerate(share * after):
            assert counts[first, second] / DRAWS == pytest.approx(expected, abs=0.012 if expected else 0)
    expected = [model.log_prob(0, caption, 2) for caption in words_of(ids[:, :50])[0]]
    np.testing.assert_allclose(log_probs[0, :50], expected, 1e-5)


def test_a_drawn_word_comes_as_often_as_it_should():
    chances = np.array([0.3, 0, 0.05, 0, 0, 0, 0.25, 0.1, 0.02, 0.28])
    log_probs = np.tile(np.where(chances, np.log(chances + 1e-30), NEG_INF), (1, DRAWS, 1)).astype(np.float32)
    found = np.bincount(draw(tf.constant(log_probs), RandomKey("test", 0).uniform)[0], minlength=16) / DRAWS
    np.testing.assert_allclose(found[:10], chances, atol=0.012)
    assert np.flatnonzero(found).tolist() == np.flatnonzero(chances).tolist()
