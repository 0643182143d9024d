"""The two-layer decoder that both papers extend."""

from typing import Any, NamedTuple

import tensorflow as tf

from vrcda_tf.layers.composite import Composite
from vrcda_tf.layers.linear import Linear
from vrcda_tf.layers.lstm import Details, LSTMCell
from vrcda_tf.layers.visual import Query, VisualAttention


class UpDownState(NamedTuple):
    """Each [B, S, D], and zero at the start."""

    h1: tf.Tensor
    c1: tf.Tensor
    att1: tf.Tensor
    h2: tf.Tensor
    c2: tf.Tensor


class UpDownCell(Composite):
    """Reads a word, looks at the image, and gives the state from which the next word is predicted.

    h1_t = LSTM1([x_t; h2_{t-1}; v̄])        (5)
    h2_t = LSTM2([h1_t; att1_t])            (6)
    """

    def __init__(self, look: VisualAttention, language: LSTMCell, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.lstm1 = LSTMCell(language.units, dtype=self.dtype_policy)
        self.lstm1_mean = Linear(4 * language.units, use_bias=False, dtype=self.dtype_policy)
        self.look = look
        self.lstm2 = language
        self._table: tf.Variable | None = None  # [V, 4 D]

    def tabulate(self, embedding: tf.Tensor) -> None:
        """From now on, looks up each word's share of LSTM1's gates. That cannot be trained."""
        width = embedding.shape[1]
        self._table = tf.Variable(tf.matmul(embedding, self.lstm1.gates.kernel[:width]), trainable=False)
        self.lstm1.gates.freeze(first_row=width)

    def prepare(self, regions: tf.Tensor, mask: tf.Tensor) -> tuple[tf.Tensor, Any]:
        """What follows from the regions [B, R, D] alone."""
        real = tf.cast(mask, regions.dtype)[:, None]  # [B, 1, R]
        mean = tf.matmul(real / tf.maximum(tf.reduce_sum(real, -1, keepdims=True), 1), regions)
        return self.lstm1_mean(mean), self.look.prepare(regions, mask, mean)

    def call(
        self, memory: tuple[tf.Tensor, Any], ids: tf.Tensor, word: tf.Tensor, state: UpDownState
    ) -> tuple[tf.Tensor, UpDownState, Details]:
        """h2_t, the new state and the details, for words as ids [B, S] and embedded [B, S, D]."""
        mean, regions = memory
        if self._table is None:
            h1, c1, _ = self.lstm1.step([word, state.h2], state.h1, state.c1, known=mean)
        else:
            h1, c1, _ = self.lstm1.step([state.h2], state.h1, state.c1, mean + tf.gather(self._table, ids))
        att1, seen = self.look(regions, Query(word, h1, c1, state.h1, state.h2, state.att1))
        h2, c2, structure = self.lstm2.step([h1, att1], state.h2, state.c2)
        return h2, UpDownState(h1, c1, att1, h2, c2), seen | structure
