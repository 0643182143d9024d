"""VRCDA's visual relevance attention."""

from typing import Any

import tensorflow as tf

from vrcda_tf.layers.attention import Items
from vrcda_tf.layers.linear import Linear
from vrcda_tf.layers.lstm import Details
from vrcda_tf.layers.visual import Query, VisualAttention


class RelevanceAttention(VisualAttention):
    """Attention that knows where it last looked, with a gate β for words that need no look at all.

    s_t    = σ(W_X [x_t; h2_{t-1}; v̄] + W_h h1_{t-1}) ⊙ tanh(m_t)                       (2)
    b_t    = w_sᵀ tanh(W_s s_t + W_h' h1_t);   β_t = softmax([u_1 … u_k, b_t])[-1]
    att1_t = β_t s_t + (1 − β_t) attend(V, [h1_t; att1_{t-1}])                          (3)

    The paper does not say how b_t is brought into [0, 1]. With `sigmoid`, β_t = σ(b_t).
    """

    def __init__(self, width: int, sigmoid: bool = False, **kwargs: Any) -> None:
        super().__init__(width, **kwargs)
        self.sigmoid = sigmoid
        self.gate = Linear(width, dtype=self.dtype_policy)
        self.gate_mean = Linear(width, use_bias=False, dtype=self.dtype_policy)
        self.sentinel_key = Linear(width, dtype=self.dtype_policy)
        self.sentinel_energy = Linear(1, use_bias=False, dtype=self.dtype_policy)

    def prepare(self, regions: tf.Tensor, mask: tf.Tensor, mean: tf.Tensor) -> tuple[Items, tf.Tensor]:
        return self.attend.prepare(regions, mask), self.gate_mean(mean)

    def call(self, memory: tuple[Items, tf.Tensor], query: Query) -> tuple[tf.Tensor, Details]:
        regions, gate_mean = memory
        gate = tf.sigmoid(self.gate([query.word, query.previous_h2, query.previous_h1]) + gate_mean)
        sentinel = gate * tf.tanh(query.c1)
        b = tf.cast(self.sentinel_energy(tf.tanh(self.sentinel_key([sentinel, query.h1]))), tf.float32)
        attended, weights, u = self.attend(regions, [query.h1, query.previous_att1])
        beta = (tf.sigmoid(b) if self.sigmoid else tf.nn.softmax(tf.concat([u, b], -1)))[..., -1]
        share = tf.cast(beta[..., None], sentinel.dtype)
        return share * sentinel + (1 - share) * attended, {"attention": weights, "beta": beta}
