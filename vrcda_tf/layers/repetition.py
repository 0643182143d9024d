"""A learnt gate on the words that a caption holds already."""

import keras
import tensorflow as tf

from tfrecords_tools.text.vocabulary import END

_SCALE = 8.0  # The gate has few weights and must move by several logits, so it learns faster than the rest.


@keras.saving.register_keras_serializable("vrcda")
class RepeatGate(keras.layers.Layer):
    """g_t = wᵀ h_t + b is added to the logit of each token that has been written. It starts at 0.

    An LSTM recalls poorly what it has said. With the gate, h_t only has to tell whether a repeat is fitting
    here, as it is for an article.
    """

    def build(self, shape: tuple[int, ...]) -> None:
        self.kernel = self.add_weight((shape[-1],), "zeros", name="kernel")
        self.bias = self.add_weight((), "zeros", name="bias")

    def call(self, hidden: tf.Tensor, written: tf.Tensor) -> tf.Tensor:
        """What to add to the logits, in float32 [B, S, V], for states [B, S, D] and a mask [B, S, V]."""
        gate = tf.reduce_sum(hidden * self.kernel, -1, keepdims=True) + self.bias
        return _SCALE * tf.cast(gate, tf.float32) * tf.cast(written, tf.float32)


def mark_written(written: tf.Tensor, words: tf.Tensor, vocabulary_size: int) -> tf.Tensor:
    """Adds words [B, S] to the mask [B, S, V]. A name's singular and plural count as one word."""

    def singular(ids: tf.Tensor) -> tf.Tensor:
        return ids - tf.maximum(ids - vocabulary_size, 0) % 2

    words = tf.where(words == END, -1, singular(words))
    return written | (singular(tf.range(written.shape[-1])) == words[..., None])
