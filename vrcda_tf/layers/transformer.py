"""A pre-norm Transformer block, over whole sequences or one cached step at a time."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from vrcda_tf.layers.attention import NEG_INF
from vrcda_tf.layers.composite import Composite
from vrcda_tf.layers.linear import Linear
from vrcda_tf.layers.randomness import RandomKey, dropout


class KeysValues(NamedTuple):
    """What multi-head attention attends to: each [N, length, D]."""

    keys: tf.Tensor
    values: tf.Tensor


class MultiHeadAttention(Composite):
    """softmax(Q Kᵀ / √d) V in each head. Unlike Keras's, it lets the caller keep the keys and values."""

    def __init__(self, width: int, heads: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width, self.heads = width, heads
        self.query = Linear(width, dtype=self.dtype_policy)
        self.key = Linear(width, use_bias=False, dtype=self.dtype_policy)  # A softmax would cancel a bias.
        self.value = Linear(width, dtype=self.dtype_policy)
        self.merge = Linear(width, dtype=self.dtype_policy)

    def project(self, x: tf.Tensor) -> KeysValues:
        return KeysValues(self.key(x), self.value(x))

    def call(self, x: tf.Tensor, source: KeysValues, visible: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """For x [N, T, D] and `visible` [N or 1, T or 1, length]: the result and the mean weights."""
        queries, keys, values = map(self._split_heads, (self.query(x), *source))
        scores = tf.cast(tf.matmul(queries, keys, transpose_b=True), tf.float32) * keys.shape[-1] ** -0.5
        weights = tf.nn.softmax(tf.where(visible[:, None], scores, NEG_INF))  # [N, heads, T, length]
        mixed = tf.transpose(tf.matmul(tf.cast(weights, values.dtype), values), [0, 2, 1, 3])
        return self.merge(tf.reshape(mixed, [*tf.unstack(tf.shape(x))[:2], self.width])), tf.reduce_mean(
            weights, 1
        )

    def _split_heads(self, x: tf.Tensor) -> tf.Tensor:
        shape = [*tf.unstack(tf.shape(x))[:2], self.heads, self.width // self.heads]
        return tf.transpose(tf.reshape(x, shape), [0, 2, 1, 3])


@keras.saving.register_keras_serializable("vrcda")
class TransformerBlock(Composite):
    """x += self_attention(norm(x));   x += cross_attention(norm(x), V);   x += W_2 ReLU(W_1 norm(x))

    Args:
        width: D.
        heads: How many heads divide it.
        cross_attention: Whether the block attends to an image, as a decoder's does.
        rate: Dropout on each residual branch, when a call is given a random key.
    """

    def __init__(
        self, width: int, heads: int, cross_attention: bool = True, rate: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.width, self.heads, self.rate = width, heads, rate
        dtype = self.dtype_policy
        self.self_norm, self.self_attention = layer_norm(dtype), MultiHeadAttention(width, heads, dtype=dtype)
        self.cross_norm = layer_norm(dtype) if cross_attention else None
        self.cross_attention: Any = MultiHeadAttention(width, heads, dtype=dtype) if cross_attention else None
        self.dense_norm = layer_norm(dtype)
        self.widen, self.narrow = Linear(4 * width, dtype=dtype), Linear(width, dtype=dtype)

    def prepare(self, regions: tf.Tensor, mask: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The keys, values and mask of regions [B, R, D]. An image's captions share them."""
        return *self.cross_attention.project(regions), mask

    def call(self, x: tf.Tensor, visible: tf.Tensor, image: Any = None) -> tf.Tensor:
        """The block's output for sequences x [N, T, D]. See `transform`."""
        return self.transform(x, tf.cast(visible, tf.bool), image and self.prepared(image))[0]

    def transform(
        self,
        x: tf.Tensor,
        visible: tf.Tensor,
        image: Any = None,
        cache: tuple[KeysValues, tf.Tensor] | None = None,
        random: RandomKey | None = None,
    ) -> tuple[tf.Tensor, KeysValues, tf.Tensor | None]:
        """Runs the block on sequences x [N, T, D], where N is B images times S captions.

        Args:
            x: Whole sequences, or with a cache one step of each.
            visible: Which positions each query sees: [N or 1, T or 1, length].
            image: What `prepare` returned.
            cache: The earlier steps' keys and values, and a mask [N, length] of the place for this step's.
            random: The key for dropout. Each block needs its own.

        Returns:
            The output [N, T, D], self-attention's keys and values, and cross-attention's α [B, S T, R].
        """
        normed, weights = self.self_norm(x), None
        source = self.self_attention.project(normed)
        if cache:
            earlier, place = cache
            source = KeysValues(
                *(tf.where(place[..., None], *pair) for pair in zip(source, earlier, strict=True))
            )
        x += dropout(self.self_attention(normed, source, visible)[0], self.rate, random, "self-attention")
        if self.cross_norm is not None:
            keys, values, mask = image
            queries = tf.reshape(self.cross_norm(x), [tf.shape(mask)[0], -1, self.width])
            attended, weights = self.cross_attention(queries, KeysValues(keys, values), mask[:, None])
            x += dropout(tf.reshape(attended, tf.shape(x)), self.rate, random, "cross-attention")
        x += dropout(self.narrow(tf.nn.relu(self.widen(self.dense_norm(x)))), self.rate, random, "dense")
        return x, source, weights

    def get_config(self) -> dict[str, Any]:
        sizes = {"width": self.width, "heads": self.heads, "rate": self.rate}
        return super().get_config() | sizes | {"cross_attention": self.cross_norm is not None}


def layer_norm(dtype: Any) -> keras.layers.Layer:
    return keras.layers.LayerNormalization(epsilon=1e-5, dtype=dtype)
