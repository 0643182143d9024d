"""The one captioner behind all six models."""

import math
import pkgutil
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfrecords_tools.text.vocabulary import END, UNKNOWN
from vrcda_tf.decoding import sampling
from vrcda_tf.decoding.tokens import Step, real_words
from vrcda_tf.layers import ContextCell, ONLSTMCell, RelevanceAttention, UpDownCell, recurrence
from vrcda_tf.layers.attention import Items
from vrcda_tf.layers.context import ContextState
from vrcda_tf.layers.linear import Linear
from vrcda_tf.layers.lstm import Details
from vrcda_tf.layers.randomness import Noise, dropout
from vrcda_tf.layers.updown import UpDownState
from vrcda_tf.models.config import MODELS, ModelConfig

State = tuple[UpDownState] | tuple[UpDownState, ContextState]


class Memory(NamedTuple):
    """What is computed once an image, before the loop."""

    image: Any
    draft: tf.Tensor | None = None  # Ids [B, T].
    context: Items | None = None  # Without it, a step is the first pass alone.


class Captioner(keras.layers.Layer):
    """`prepare` once an image, then `step` once a word. Training, decoding and the report all do that."""

    def __init__(self, config: ModelConfig, vocabulary_size: int, channels: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.config, self.vocabulary_size, self.channels = config, vocabulary_size, channels
        width, dtype = config.width, self.dtype_policy
        *names, has_context = MODELS[config.model]
        look, language = (pkgutil.resolve_name(f"vrcda_tf.layers.{name}") for name in names)
        gate = {"sigmoid": config.beta == "sigmoid"} if look is RelevanceAttention else {}
        levels = {"chunk": config.chunk} if issubclass(language, ONLSTMCell) else {}

        self.project = Linear(width, dtype=dtype)
        self.embedding = self.add_weight(
            (vocabulary_size, width),
            keras.initializers.RandomNormal(stddev=0.5),
            name="embedding",
            autocast=False,
        )
        self.updown = UpDownCell(
            look(width, **gate, dtype=dtype), language(width, **levels, dtype=dtype), dtype=dtype
        )
        self.logits1 = Linear(vocabulary_size, dtype=dtype)
        self.context: Any = ContextCell(width, dtype=dtype) if has_context else None
        self.logits2: Any = Linear(vocabulary_size, dtype=dtype) if has_context else None

        start = tf.zeros([1, 1], tf.int32)  # One step creates the weights.
        memory = self.prepare(tf.zeros([1, 1, channels]), tf.ones([1, 1], tf.bool), draft=start)
        self.step(memory, start, self.initial_state(memory, 1))
        self.built = True

    def prepare(
        self, features: tf.Tensor, mask: tf.Tensor, noise: Noise | None = None, draft: tf.Tensor | None = None
    ) -> Memory:
        """Takes in regions [B, R, C] with their mask [B, R]. A model with a context pass writes its draft."""
        features = tf.where(mask[..., None], tf.cast(features, tf.float32), 0.0)
        if self.config.normalize:
            mean, variance = tf.nn.moments(features, [-1], keepdims=True)
            features = (features - mean) * tf.math.rsqrt(variance + 1e-6)
        regions = tf.nn.relu(self.project(features))
        image = self.updown.prepare(dropout(regions, self.config.dropout, noise, "regions"), mask)
        if self.context is None:
            return Memory(image)
        if draft is None:
            draft = self.greedy(Memory(image if noise is None else self.updown.prepare(regions, mask)))
        seen = draft
        if noise is not None:
            seen = tf.where(noise.uniform("draft", draft.shape) < self.config.draft_dropout, UNKNOWN, draft)
        return Memory(image, draft, self.context.prepare(self._embed(seen), real_words(draft)))

    def initial_state(self, memory: Memory, captions: int) -> State:
        images = tf.shape(memory.image[0])[0]
        zeros = tf.zeros([images, captions, self.config.width], self.compute_dtype)
        first = UpDownState(*[zeros] * 5)
        return (first,) if memory.context is None else (first, ContextState(*[zeros] * 3))

    def step(
        self,
        memory: Memory,
        words: tf.Tensor,
        state: Any,
        noise: Noise | None = None,
        mu: float | None = None,
    ) -> tuple[tf.Tensor, State, Details]:
        """Reads words [B, S], and gives the next word's log-probabilities [B, S, V].

        p1 = softmax(W_1 h2)   (6);      p2 = softmax(W_2 h3)   (7);      p = (p1 + μ p2) / (1 + μ)   (8)
        """
        x = dropout(self._embed(words), self.config.dropout, noise, "words")
        h2, first, details = self.updown(memory.image, words, x, state[0])
        log_p1 = self._predict(self.logits1, h2, noise, "h2")
        if memory.context is None:
            return log_p1, (first,), details
        h3, second, context_details = self.context(memory.context, h2, state[1])
        log_p2 = self._predict(self.logits2, h3, noise, "h3")
        mu = self.config.mu if mu is None else mu
        log_p = log_p1 + tf.nn.softplus(log_p2 + math.log(mu) - log_p1) - math.log1p(mu) if mu else log_p1
        return log_p, (first, second), details | context_details | {"log_p1": log_p1}

    def stepper(self, memory: Memory, mu: float | None = None) -> Step:
        """`step` as the decoders take it."""
        return lambda words, state: self.step(memory, words, state, mu=mu)[:2]

    def greedy(self, memory: Memory) -> tf.Tensor:
        """The likeliest word at each step: ids [B, max_words], padded with END."""
        return sampling.greedy(self.stepper(memory), self.initial_state(memory, 1), self.config.max_words)[
            :, 0
        ]

    def follow(self, memory: Memory, captions: tf.Tensor, mu: float | None = None) -> Details:
        """Teacher forcing on ids [B, S, T]: each word's `log_prob`, and its step's details [B, S, T, ·]."""

        def advance(previous: tuple[Any, Details], words: tuple[tf.Tensor, tf.Tensor]) -> tuple[Any, Details]:
            log_probs, state, details = self.step(memory, words[0], previous[0], mu=mu)
            details.pop("log_p1", None)
            return state, details | {"log_prob": tf.gather(log_probs, words[1], batch_dims=2)}

        targets = tf.transpose(captions, [2, 0, 1])  # [T, B, S]
        inputs = tf.concat([tf.fill(tf.shape(targets[:1]), END), targets[:-1]], 0)
        state = self.initial_state(memory, captions.shape[1])
        blank = tf.nest.map_structure(tf.zeros_like, advance((state, {}), (inputs[0], targets[0]))[1])
        _, details = tf.scan(advance, (inputs, targets), (state, blank))
        return {name: keras.ops.moveaxis(value, 0, 2) for name, value in details.items()}

    def call(self, features: tf.Tensor, mask: tf.Tensor, captions: tf.Tensor) -> tf.Tensor:
        """The log-probability [B, S] of captions [B, S, T], up to and with their first END."""
        log_probs = self.follow(self.prepare(features, mask), captions)["log_prob"]
        return tf.reduce_sum(tf.where(real_words(captions), log_probs, 0.0), -1)

    def _embed(self, words: tf.Tensor) -> tf.Tensor:
        rows = recurrence.product(lambda ids, table: tf.gather(table, ids), words, self.embedding)
        return tf.cast(rows, self.compute_dtype)

    def _predict(self, logits: Linear, hidden: tf.Tensor, noise: Noise | None, name: str) -> tf.Tensor:
        hidden = dropout(hidden, self.config.output_dropout, noise, name)
        return tf.nn.log_softmax(tf.cast(logits(hidden), tf.float32))
