"""The two losses. Each is a sum over a batch's captions, and comes with other sums to report."""

import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfrecords_tools.records.pipeline import Batch
from tfrecords_tools.text.vocabulary import END, Vocabulary
from vrcda_tf.decoding.tokens import never_unknown, real_words
from vrcda_tf.layers import recurrence
from vrcda_tf.layers.randomness import Noise
from vrcda_tf.models.captioner import Captioner, Memory, State
from vrcda_tf.runs.settings import Training
from vrcda_tf.training import corpus
from vrcda_tf.training.reward import Reward

Previous = tuple[tf.Tensor, State]  # The words that a step reads, and the state before it.
Totals = dict[str, tf.Tensor]  # Always with `captions`, the number that the loss is a sum over.
# From a batch, its noise and the share of the phase that is done, to the loss and the totals.
Objective = Callable[[Batch, Noise, tf.Tensor], tuple[tf.Tensor, Totals]]


@dataclasses.dataclass(frozen=True)
class CrossEntropy:
    """L = −Σ_t log p_t(y_t | y_<t)        (9)"""

    model: Captioner
    settings: Training

    def __call__(self, batch: Batch, noise: Noise, done: tf.Tensor) -> tuple[tf.Tensor, Totals]:
        model, settings = self.model, self.settings
        used = (slice(None), slice(settings.captions_per_image), slice(model.config.max_words + 1))
        targets = corpus.known(batch.captions[used], model.vocabulary_size)
        real = tf.cast(batch.caption_mask[used], tf.float32)
        _, captions, steps = targets.shape

        def step(memory: Memory, previous: Previous, t: tf.Tensor) -> tuple[Previous, tf.Tensor]:
            now, target = noise.at(t), tf.gather(targets, t, axis=2)
            log_p, state, details = model.step(memory, *previous, now)
            learnt = log_p + settings.draft_loss * details["log_p1"] if "log_p1" in details else log_p
            smooth = settings.label_smoothing / model.vocabulary_size
            wanted = tf.one_hot(target, model.vocabulary_size, 1 - settings.label_smoothing + smooth, smooth)
            words = target
            if settings.scheduled_sampling:
                own = now.uniform("own word", target.shape) < settings.scheduled_sampling * done
                words = tf.where(own, _draw(log_p, now), target)
            return (words, state), -tf.reduce_sum(wanted * learnt, -1)

        memory, start = _start(model, batch, noise, captions)
        losses = recurrence.scan(step, memory, start, steps, lambda _, t: tf.gather(real, t, axis=2) > 0)
        loss = tf.reduce_sum(tf.transpose(losses, [1, 2, 0]) * real)
        return loss, {"loss": loss, "words": tf.reduce_sum(real), "captions": tf.reduce_sum(real[..., 0])}


@dataclasses.dataclass(frozen=True)
class SelfCritical:
    """∇L = −(r(sample) − baseline) ∇ log p(sample)        (10 to 12)"""

    model: Captioner
    settings: Training
    reward: Reward

    def __call__(self, batch: Batch, noise: Noise, done: tf.Tensor) -> tuple[tf.Tensor, Totals]:
        def score(captions: tf.Tensor) -> tf.Tensor:
            return self.reward(captions, real_words(captions), batch.captions, batch.caption_mask)

        samples, log_probs = self.sample(batch, noise)
        rewards = score(samples)
        if self.settings.baseline == "greedy":
            baselines = score(self.model.greedy(self.model.prepare(batch.regions, batch.mask))[:, None])
        else:
            baselines = (tf.reduce_sum(rewards, 1, keepdims=True) - rewards) / (samples.shape[1] - 1)
        loss = -tf.reduce_sum(tf.stop_gradient(rewards - baselines) * log_probs)
        return loss, {"reward": tf.reduce_sum(rewards), "captions": tf.size(rewards, tf.float32)}

    def sample(self, batch: Batch, noise: Noise) -> tuple[tf.Tensor, tf.Tensor]:
        """Ids [B, S, T], and the log-probability [B, S] that each was drawn with, up to and with its END."""
        model = self.model

        def alive(previous: Previous, t: tf.Tensor) -> tf.Tensor:
            return (t == 0) | (previous[0] != END)

        def step(memory: Memory, previous: Previous, t: tf.Tensor) -> tuple[Previous, Any]:
            log_p, state, _ = model.step(memory, *previous, noise.at(t))
            log_p = tf.nn.log_softmax(never_unknown(log_p / self.settings.scst_temperature))
            words = tf.where(alive(previous, t), _draw(log_p, noise.at(t)), END)
            log_prob = tf.reduce_sum(tf.one_hot(words, model.vocabulary_size) * log_p, -1)
            return (words, state), (words, tf.where(alive(previous, t), log_prob, 0.0))

        memory, start = _start(model, batch, noise, self.settings.captions_per_image)
        words, log_probs = recurrence.scan(step, memory, start, model.config.max_words, alive)
        return tf.transpose(words, [1, 2, 0]), tf.reduce_sum(log_probs, 0)


def make_objective(
    phase: str, model: Captioner, settings: Training, vocabulary: Vocabulary, references: tf.RaggedTensor
) -> Objective:
    """A phase's loss. `references` are the training captions, as ids [image, caption, word]."""
    if phase == "xe":
        return CrossEntropy(model, settings)
    return SelfCritical(model, settings, Reward.of(references))


def _start(model: Captioner, batch: Batch, noise: Noise, captions: int) -> tuple[Memory, Previous]:
    memory = model.prepare(batch.regions, batch.mask, noise)
    return memory, (tf.fill([batch.mask.shape[0], captions], END), model.initial_state(memory, captions))


def _draw(log_p: tf.Tensor, noise: Noise) -> tf.Tensor:
    """One word from each distribution, by the Gumbel-max trick."""

    def choose() -> tf.Tensor:
        return tf.argmax(log_p - tf.math.log(-tf.math.log(noise.uniform("draw", log_p.shape))), -1, tf.int32)

    return recurrence.decide(choose)
