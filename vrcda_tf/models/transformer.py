"""A Transformer decoder (Vaswani et al., 2017): with parallel teacher forcing and a key-value cache."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfrecords_tools.text.vocabulary import END
from vrcda_tf.decoding import sampling
from vrcda_tf.decoding.tokens import real_words
from vrcda_tf.layers.lstm import Details
from vrcda_tf.layers.randomness import RandomKey, dropout
from vrcda_tf.layers.transformer import KeysValues, TransformerBlock, layer_norm
from vrcda_tf.models.captioner import Captioner, Conditioning, Score, log_prob_of


class Memory(NamedTuple):
    blocks: list[tuple[tf.Tensor, tf.Tensor, tf.Tensor]]  # Each one's keys, values and mask of the regions.
    given: Conditioning


class State(NamedTuple):
    position: tf.Tensor  # [B, S, 1]: how many words have been read.
    caches: list[KeysValues]  # For each block, [B, S, steps, D].


@keras.saving.register_keras_serializable("vrcda")
class TransformerCaptioner(Captioner):
    """Pre-norm blocks with causal self-attention, and cross-attention to the regions.

    Positions are sinusoids. The detail `attention` is the last block's cross-attention, averaged over heads.
    """

    def create_layers(self) -> None:
        config, dtype = self.config, self.dtype_policy

        def block(cross_attention: bool) -> TransformerBlock:
            return TransformerBlock(
                config.width, config.heads, cross_attention, config.layer_dropout, dtype=dtype
            )

        self.encoder = [block(cross_attention=False) for _ in range(config.encoder_depth)]
        self.encoder_norm = layer_norm(dtype)
        self.decoder = [block(cross_attention=True) for _ in range(config.depth)]
        self.decoder_norm = layer_norm(dtype)

    def prepare(
        self, features: tf.Tensor, mask: tf.Tensor, random: RandomKey | None = None, style: Any = 0
    ) -> Memory:
        given = self.condition(features, mask, random, style)
        regions = dropout(self.project_regions(features, mask), self.config.dropout, random, "regions")
        regions += given.summary
        for number, block in enumerate(self.encoder):
            key = random and random.within(f"encoder {number}")
            regions, _, _ = block.transform(regions, mask[:, None], random=key)
        regions = self.encoder_norm(regions)
        return Memory([block.prepare(regions, mask) for block in self.decoder], given)

    def initial_state(self, memory: Memory, captions: int, steps: int | None = None) -> State:
        images = tf.shape(memory.blocks[0][0])[0]
        shape = [images, captions, steps or self.config.steps + 1, self.config.width]
        empty = tf.zeros(shape, self.compute_dtype)
        return State(
            tf.zeros([images, captions, 1], tf.int32), [KeysValues(empty, empty)] * len(self.decoder)
        )

    def step(
        self, memory: Memory, words: tf.Tensor, state: State, random: RandomKey | None = None
    ) -> tuple[tf.Tensor, State, Details]:
        _, captions, steps, width = state.caches[0].keys.shape
        position, places = tf.reshape(state.position, [-1, 1]), tf.range(steps)  # [B S, 1] and [steps]
        x = tf.reshape(self.embed(words, random, memory.given), [-1, 1, width])
        x += tf.gather(self._sinusoids(steps), position)
        caches = []
        for number, (block, image, cache) in enumerate(
            zip(self.decoder, memory.blocks, state.caches, strict=True)
        ):
            earlier = KeysValues(*(tf.reshape(part, [-1, steps, width]) for part in cache))
            key = random and random.within(f"decoder {number}")
            visible = (places <= position)[:, None]
            x, source, weights = block.transform(x, visible, image, (earlier, places == position), key)
            caches.append(KeysValues(*(tf.reshape(part, tf.shape(cache.keys)) for part in source)))
        hidden = tf.reshape(self.decoder_norm(x), [-1, captions, width])
        weights = tf.ensure_shape(weights, [None, captions, None])
        log_probs = self.next_word(hidden, random, given=memory.given)
        return log_probs, State(state.position + 1, caches), {"attention": weights}

    def teacher_force(
        self,
        memory: Memory,
        captions: tf.Tensor,
        random: RandomKey | None = None,
        score: Score = log_prob_of,
        scheduled_sampling: tf.Tensor | None = None,
        **options: Any,
    ) -> Details:
        if scheduled_sampling is not None:  # Each input then depends on the step before.
            return super().teacher_force(memory, captions, random, score, scheduled_sampling)
        _, count, steps = captions.shape
        inputs = tf.pad(captions[..., :-1], [[0, 0], [0, 0], [1, 0]], constant_values=END)
        x = self.embed(tf.reshape(inputs, [-1, count * steps]), random, memory.given)
        x = tf.reshape(x, [-1, steps, self.config.width]) + self._sinusoids(steps)
        causal = tf.constant(np.tri(steps, dtype=bool)[None])
        for number, (block, image) in enumerate(zip(self.decoder, memory.blocks, strict=True)):
            x, _, weights = block.transform(
                x, causal, image, random=random and random.within(f"decoder {number}")
            )
        hidden = tf.reshape(self.decoder_norm(x), [-1, count, steps, self.config.width])
        return {
            "log_prob": score(self.next_word(hidden, random, given=memory.given), captions),
            "attention": tf.reshape(weights, [-1, count, steps, tf.shape(weights)[-1]]),
        }

    def sample(
        self, memory: Memory, count: int, random: RandomKey, reshape: Callable[[tf.Tensor], tf.Tensor]
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Draws with the cache, and takes the gradient in one parallel pass.

        Neither applies dropout beyond the memory's, so that the two see the same distribution.
        """

        def pick(log_probs: tf.Tensor, t: tf.Tensor) -> tf.Tensor:
            return sampling.draw(log_probs, random.at(t).uniform)

        step = self.stepper(tf.nest.map_structure(lambda x: x if x is None else tf.stop_gradient(x), memory))
        state = self.initial_state(memory, count)
        ids, _ = sampling.decode(step, state, self.config.steps, lambda x, *_: reshape(x), pick)
        forced = self.teacher_force(memory, ids, score=lambda x, words: log_prob_of(reshape(x), words))
        return ids, tf.reduce_sum(tf.where(real_words(ids), forced["log_prob"], 0.0), -1)

    def _sinusoids(self, steps: int) -> tf.Tensor:
        """[steps, D]: sines in the even units and cosines in the odd ones."""
        units = np.arange(self.config.width)
        angles = np.arange(steps)[:, None] / 10_000 ** (units // 2 * 2 / self.config.width)
        return tf.cast(
            np.where(units % 2, np.cos(angles), np.sin(angles)).astype(np.float32), self.compute_dtype
        )
