"""The two losses. Each is a sum over a batch's captions, and comes with other sums to report."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfrecords_tools.records.pipeline import Batch
from tfrecords_tools.text.vocabulary import Vocabulary
from vrcda_tf.decoding.tokens import never_unknown, real_words
from vrcda_tf.layers.randomness import RandomKey
from vrcda_tf.models.captioner import Captioner
from vrcda_tf.naming.spelling import Spelling
from vrcda_tf.runs.settings import Training
from vrcda_tf.training import corpus
from vrcda_tf.training.reward import RewardFunction, make_reward

Totals = dict[str, tf.Tensor]  # Always with `captions`, the number that the loss is a sum over.
# From a batch, its random key and the share of the phase that is done, to the loss and the totals.
Objective = Callable[[Batch, RandomKey, tf.Tensor], tuple[tf.Tensor, Totals]]


def make_objective(
    phase: str, model: Captioner, settings: Training, vocabulary: Vocabulary, references: tf.RaggedTensor
) -> Objective:
    """A phase's loss. `references` are the training captions, as ids [image, caption, word]."""
    spelling = Spelling.of(model, vocabulary)
    if phase == "xe":
        return CrossEntropy(model, settings, spelling)
    return SelfCritical(model, settings, make_reward(settings, vocabulary, references), spelling)


@dataclasses.dataclass(frozen=True)
class CrossEntropy:
    """L = −Σ_t log p_t(y_t | y_<t)        (9)"""

    model: Captioner
    settings: Training
    spelling: Spelling | None = None

    def __call__(self, batch: Batch, random: RandomKey, done: tf.Tensor) -> tuple[tf.Tensor, Totals]:
        model, settings = self.model, self.settings
        used = (slice(None), slice(settings.captions_per_image), slice(model.config.steps + 1))
        targets, real = corpus.known(batch.captions[used], model.vocabulary_size), batch.caption_mask[used]
        own_words = settings.scheduled_sampling * done if settings.scheduled_sampling else None

        random.seed_layers(model)
        memory = model.prepare_in_style(batch.regions, batch.mask, batch.style, random)
        if self.spelling:
            targets, real = self.spelling.to_targets(targets, real, model.candidates(memory))
        real = tf.cast(real, tf.float32)
        details = model.teacher_force(memory, targets, random, self._smoothed_log_prob, own_words)
        learnt = details["log_prob"] + settings.draft_loss * details.get("first_pass_log_prob", 0.0)
        loss = -tf.reduce_sum(learnt * real)
        if settings.coverage_loss:
            loss += settings.coverage_loss * _uncovered(details["attention"], batch.mask, real)

        totals = {"loss": loss, "words": tf.reduce_sum(real), "captions": tf.reduce_sum(real[..., 0])}
        return loss, totals | ({"beta": tf.reduce_sum(details["beta"] * real)} if "beta" in details else {})

    def _smoothed_log_prob(self, log_probs: tf.Tensor, words: tf.Tensor) -> tf.Tensor:
        size, smoothing = self.model.vocabulary_size, self.settings.smoothing(self.model.config.steps)
        spread = (np.arange(log_probs.shape[-1]) < size) * smoothing / size  # None goes to the names.
        wanted = tf.one_hot(words, len(spread), 1 - smoothing, 0.0) + spread.astype(np.float32)
        return tf.reduce_sum(wanted * log_probs, -1)


@dataclasses.dataclass(frozen=True)
class SelfCritical:
    """∇L = −(r(sample) − baseline) ∇ log p(sample)        (10 to 12)"""

    model: Captioner
    settings: Training
    reward: RewardFunction
    spelling: Spelling | None = None

    def __call__(self, batch: Batch, random: RandomKey, done: tf.Tensor) -> tuple[tf.Tensor, Totals]:
        model, count = self.model, self.settings.samples

        def score(captions: tf.Tensor, memory: Any) -> tf.Tensor:
            mask = real_words(captions)
            if self.spelling:
                captions, mask = self.spelling.from_targets(captions, mask, model.candidates(memory))
            return self.reward(captions, mask, batch.captions, batch.caption_mask)

        random.seed_layers(model)
        memory = model.prepare_in_style(batch.regions, batch.mask, batch.style, random)
        samples, log_probs = model.sample(memory, count, random, self._sampling_distribution)
        rewards = score(samples, memory)
        if self.settings.baseline == "greedy":
            plain = model.prepare_in_style(batch.regions, batch.mask, batch.style)
            baselines = tf.tile(score(model.greedy(plain)[:, None], plain), [1, count])
        else:
            baselines = (tf.reduce_sum(rewards, 1, keepdims=True) - rewards) / (count - 1)
        loss = -tf.reduce_sum(tf.stop_gradient(rewards - baselines) * log_probs)
        totals = {"reward": tf.reduce_sum(rewards), "baseline": tf.reduce_sum(baselines)}
        return loss, totals | {"captions": tf.size(rewards, tf.float32)}

    def _sampling_distribution(self, log_probs: tf.Tensor) -> tf.Tensor:
        return tf.nn.log_softmax(never_unknown(log_probs / self.settings.scst_temperature))


def _uncovered(attention: tf.Tensor, regions: tf.Tensor, words: tf.Tensor) -> tf.Tensor:
    """Σ_i (1 − Σ_t α_ti)², over the real regions [B, R] and words [B, S, T] (Xu et al., 2015)."""
    received = tf.reduce_sum(attention * words[..., None], 2)  # [B, S, R]
    return tf.reduce_sum(tf.square(1 - received) * tf.cast(regions, tf.float32)[:, None] * words[..., :1])
