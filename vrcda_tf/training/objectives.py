"""The two losses. Each is a sum over a batch's captions, and comes with other sums to report."""

import dataclasses
from collections.abc import Callable

import tensorflow as tf

from tfrecords_tools.records.pipeline import Batch
from tfrecords_tools.text.vocabulary import Vocabulary
from vrcda_tf.decoding.tokens import never_unknown, real_words
from vrcda_tf.layers.randomness import RandomKey
from vrcda_tf.models.captioner import Captioner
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
    if phase == "xe":
        return CrossEntropy(model, settings)
    return SelfCritical(model, settings, make_reward(settings, vocabulary, references))


@dataclasses.dataclass(frozen=True)
class CrossEntropy:
    """L = −Σ_t log p_t(y_t | y_<t)        (9)"""

    model: Captioner
    settings: Training

    def __call__(self, batch: Batch, random: RandomKey, done: tf.Tensor) -> tuple[tf.Tensor, Totals]:
        model, settings = self.model, self.settings
        used = (slice(None), slice(settings.captions_per_image), slice(model.config.steps + 1))
        targets = corpus.known(batch.captions[used], model.vocabulary_size)
        real = tf.cast(batch.caption_mask[used], tf.float32)
        own_words = settings.scheduled_sampling * done if settings.scheduled_sampling else None

        random.seed_layers(model)
        memory = model.prepare(batch.regions, batch.mask, random)
        details = model.teacher_force(memory, targets, random, self._smoothed_log_prob, own_words)
        learnt = details["log_prob"] + settings.draft_loss * details.get("first_pass_log_prob", 0.0)
        loss = -tf.reduce_sum(learnt * real)
        if settings.coverage_loss:
            loss += settings.coverage_loss * _uncovered(details["attention"], batch.mask, real)

        totals = {"loss": loss, "words": tf.reduce_sum(real), "captions": tf.reduce_sum(real[..., 0])}
        return loss, totals | ({"beta": tf.reduce_sum(details["beta"] * real)} if "beta" in details else {})

    def _smoothed_log_prob(self, log_probs: tf.Tensor, words: tf.Tensor) -> tf.Tensor:
        size, smoothing = self.model.vocabulary_size, self.settings.smoothing(self.model.config.steps)
        wanted = tf.one_hot(words, size, 1 - smoothing + smoothing / size, smoothing / size)
        return tf.reduce_sum(wanted * log_probs, -1)


@dataclasses.dataclass(frozen=True)
class SelfCritical:
    """∇L = −(r(sample) − baseline) ∇ log p(sample)        (10 to 12)"""

    model: Captioner
    settings: Training
    reward: RewardFunction

    def __call__(self, batch: Batch, random: RandomKey, done: tf.Tensor) -> tuple[tf.Tensor, Totals]:
        model, count = self.model, self.settings.samples

        def score(captions: tf.Tensor) -> tf.Tensor:
            return self.reward(captions, real_words(captions), batch.captions, batch.caption_mask)

        random.seed_layers(model)
        memory = model.prepare(batch.regions, batch.mask, random)
        samples, log_probs = model.sample(memory, count, random, self._sampling_distribution)
        rewards = score(samples)
        if self.settings.baseline == "greedy":
            greedy = model.greedy(model.prepare(batch.regions, batch.mask))
            baselines = tf.tile(score(greedy[:, None]), [1, count])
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
