"""Additive attention, over regions or over the words of a draft."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from vrcda_tf.layers.composite import Composite
from vrcda_tf.layers.linear import Linear

NEG_INF = -1e9  # A score whose share of a softmax is exactly 0.


class Items(NamedTuple):
    """What is attended to. An image's S captions share it."""

    values: tf.Tensor  # [B, R, D]
    keys: tf.Tensor  # [B, R, D]
    mask: tf.Tensor  # [B, R]


@keras.saving.register_keras_serializable("vrcda")
class AdditiveAttention(Composite):
    """u_i = wᵀ tanh(W_m m_i + W_q q);   α = softmax(u);   Σ α_i m_i        (1, 4)"""

    def __init__(self, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width = width
        self.key = Linear(width, dtype=self.dtype_policy)
        self.query = Linear(width, use_bias=False, dtype=self.dtype_policy)
        self.energy = self.add_weight((width, 1), "glorot_uniform", name="energy")

    def prepare(self, values: tf.Tensor, mask: tf.Tensor) -> Items:
        """Projects the keys, once for all steps."""
        return Items(values, self.key(values), mask)

    def call(self, items: Items, query: Any) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """For a query [B, S, ·]: the attended value [B, S, D], and α and u in float32 [B, S, R]."""
        return self.attend(self.prepared(items), self.query(query))

    def attend(self, items: Items, projected_query: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """As `call`, for W_q q."""
        scores = self.score(items.keys[:, None] + projected_query[:, :, None])
        scores = tf.where(items.mask[:, None], scores, NEG_INF)
        weights = tf.nn.softmax(scores)
        return tf.matmul(tf.cast(weights, items.values.dtype), items.values), weights, scores

    def score(self, projected: tf.Tensor) -> tf.Tensor:
        """wᵀ tanh(x) over the last axis, in float32."""
        energy = tf.cast(tf.convert_to_tensor(self.energy), projected.dtype)
        return tf.cast(tf.tensordot(tf.tanh(projected), energy, 1)[..., 0], tf.float32)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"width": self.width}


def masked_mean(values: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """The mean [B, 1, D] of the real rows of values [B, R, D]."""
    real = tf.cast(mask, values.dtype)[:, None]  # [B, 1, R]
    return tf.matmul(real / tf.maximum(tf.reduce_sum(real, -1, keepdims=True), 1), values)
