"""A language model that is a table, so that every caption's probability is known."""

import itertools

import numpy as np
import tensorflow as tf

from tfrecords_tools.text.vocabulary import END, Vocabulary
from vrcda_tf.decoding.beam import beam_search
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.decoding.rules import make_rule

VOCABULARY = Vocabulary.build([]).extended(["dog", "runs", "a"])
DOG, RUNS, A = 2, 3, 4


class Trigrams:
    """For each of a few images, the next word's log-probability given the two words before it."""

    def __init__(self, seed, images=2, ending=0.0):
        logits = np.random.default_rng(seed).normal(0, 1.5, (images, 5, 5, 5))
        logits[..., END] += ending
        self.table = tf.nn.log_softmax(logits.astype(np.float32)).numpy()

    def state(self, beams):
        return tf.fill([len(self.table), beams, 1], END)

    def step(self, words, state):
        pairs = tf.stack([state[..., 0], words], -1)
        return tf.gather_nd(self.table, pairs, batch_dims=1), words[..., None]

    def log_prob(self, image, words, steps):
        ids = [END, END, *words, END][: steps + 2]
        return sum(self.table[image, *ids[n : n + 3]] for n in range(len(ids) - 2))

    def ranked(self, image, steps, allowed=bool, length_penalty=0.0):
        """Every allowed caption, the best first."""
        every = (c for n in range(steps + 1) for c in itertools.product((DOG, RUNS, A), repeat=n))
        return sorted(
            filter(allowed, every),
            key=lambda c: -self.log_prob(image, c, steps) / min(len(c) + 1, steps) ** length_penalty,
        )

    def search(self, steps, **settings):
        """Each image's captions by beam search, and their log-probabilities."""
        options = Decoding(**settings)
        ranking = (options.n_best, options.length_penalty, options.groups, options.diversity)
        rule = make_rule(options, VOCABULARY, steps)
        ids, log_probs = beam_search(self.step, self.state(options.beam_size), steps, rule, *ranking)
        return words_of(ids), log_probs.numpy()


def words_of(ids):
    return [[tuple(row[row != END].tolist()) for row in image] for image in ids.numpy()]
