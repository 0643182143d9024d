"""Show, Attend and Tell (Xu et al., 2015), with soft attention: the ON-LSTM paper's baseline."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from vrcda_tf.layers import AdditiveAttention, Linear, LSTMCell
from vrcda_tf.layers.attention import Items, masked_mean
from vrcda_tf.layers.lstm import Details
from vrcda_tf.layers.randomness import RandomKey, dropout
from vrcda_tf.models.captioner import Captioner, Conditioning


class State(NamedTuple):
    h: tf.Tensor
    c: tf.Tensor


class Memory(NamedTuple):
    regions: Items
    first_state: State  # Each [B, 1, D].
    given: Conditioning


@keras.saving.register_keras_serializable("vrcda")
class SoftAttentionCaptioner(Captioner):
    """h_0, c_0 = tanh of two dense layers of v̄

    z_t = σ(w · h_{t-1}) attend(V, h_{t-1})
    h_t = LSTM([x_t; z_t]);      p_t = softmax(W_o (x_t + W_h h_t + W_z z_t))
    """

    def create_layers(self) -> None:
        width, dtype = self.config.width, self.dtype_policy
        self.first_h, self.first_c = Linear(width, dtype=dtype), Linear(width, dtype=dtype)
        self.attend = AdditiveAttention(width, dtype=dtype)
        self.gate = Linear(1, dtype=dtype)
        self.lstm = LSTMCell(width, dtype=dtype)
        self.readout = Linear(width, use_bias=False, dtype=dtype)  # [W_h W_z]
        self._has_fast_loop = type(self) is SoftAttentionCaptioner

    def prepare(
        self, features: tf.Tensor, mask: tf.Tensor, random: RandomKey | None = None, style: Any = 0
    ) -> Memory:
        regions = dropout(self.project_regions(features, mask), self.config.dropout, random, "regions")
        given = self.condition(features, mask, random, style)
        mean = masked_mean(regions, mask) + given.summary
        first_state = State(tf.tanh(self.first_h(mean)), tf.tanh(self.first_c(mean)))
        return Memory(self.attend.prepare(regions, mask), first_state, given)

    def initial_state(self, memory: Memory, captions: int, steps: int | None = None) -> State:
        return State(*(tf.tile(x, [1, captions, 1]) for x in memory.first_state))

    def step(
        self, memory: Memory, words: tf.Tensor, state: State, random: RandomKey | None = None
    ) -> tuple[tf.Tensor, State, Details]:
        x = self.embed(words, random, memory.given)
        attended, weights, _ = self.attend(memory.regions, state.h)
        z = tf.sigmoid(self.gate(state.h)) * attended
        h, c, _ = self.lstm.step([x, z], *state)
        log_probs = self.next_word(x + self.readout([h, z]), random, given=memory.given)
        return log_probs, State(h, c), {"attention": weights}
