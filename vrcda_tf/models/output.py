"""The output layer, which has its own weights or shares the word embeddings."""

from typing import Any

import keras
import tensorflow as tf

from vrcda_tf.layers import recurrence
from vrcda_tf.layers.linear import Linear


class WordLogits(Linear):
    """A logit for each word. If `tied`, it has a bias alone, and its kernel is the embedding table."""

    def __init__(self, units: int, tied: bool, **kwargs: Any) -> None:
        super().__init__(units, **kwargs)
        self.tied = tied

    def build(self, shape: Any) -> None:
        if self.tied:
            self.bias = self.add_weight((self.units,), "zeros", name="bias")
        else:
            super().build(shape)

    def optimize_for_inference(self, first_row: int = 0) -> None:
        if not self.tied:
            super().optimize_for_inference(first_row)

    def call(self, x: tf.Tensor, *, embedding: Any = None) -> tf.Tensor:
        """`embedding` is a function that returns the table, since Keras copies an argument at each step."""
        if not self.tied:
            return super().call(x)
        rows = tf.reshape(x, [-1, x.shape[-1]])
        logits = recurrence.product(_by_table, rows, embedding())
        return tf.nn.bias_add(tf.reshape(logits, [*tf.unstack(tf.shape(x))[:-1], self.units]), self.bias)


def _by_table(rows: tf.Tensor, table: keras.Variable) -> tf.Tensor:
    return tf.matmul(rows, tf.cast(table, rows.dtype), transpose_b=True)
