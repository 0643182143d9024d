"""The two-layer decoder that both papers extend."""

from typing import Any, ClassVar, NamedTuple

import keras
import tensorflow as tf

from vrcda_tf.layers.attention import masked_mean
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


@keras.saving.register_keras_serializable("vrcda")
class UpDownCell(Composite):
    """Reads a word, attends to the image, and gives the state from which the next word is predicted.

    h1_t = LSTM1([x_t; h2_{t-1}; v̄])        (5)
    h2_t = LSTM2([h1_t; att1_t])            (6)

    Args:
        attention: The visual attention, which gives att1_t.
        language: LSTM2.
    """

    stored_names: ClassVar = {"attention": "look"}

    def __init__(self, attention: Any, language: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.lstm1 = LSTMCell(language.units, dtype=self.dtype_policy)
        self.lstm1_mean = Linear(4 * language.units, use_bias=False, dtype=self.dtype_policy)
        self.attention: VisualAttention = attention
        self.lstm2: LSTMCell = language
        self._word_gates: tf.Variable | None = None  # [V, 4 D]

    def tabulate(self, embedding: tf.Tensor) -> None:
        """For inference: precomputes each word's term in LSTM1's gates, which a step then looks up."""
        width = embedding.shape[1]
        self._word_gates = tf.Variable(tf.matmul(embedding, self.lstm1.gates.kernel[:width]), trainable=False)
        self.lstm1.gates.optimize_for_inference(first_row=width)

    def prepare(self, regions: tf.Tensor, mask: tf.Tensor, summary: Any = 0.0) -> tuple[tf.Tensor, Any]:
        """What depends on the regions [B, R, D] alone, once for all steps. `summary` is added to v̄."""
        mean = masked_mean(regions, mask) + summary
        return self.lstm1_mean(mean), self.attention.prepare(regions, mask, mean)

    def call(
        self, memory: tuple[tf.Tensor, Any], ids: tf.Tensor, word: tf.Tensor, state: UpDownState
    ) -> tuple[tf.Tensor, UpDownState, Details]:
        """h2_t, the new state and the details, for words as ids [B, S] and embedded [B, S, D]."""
        (mean_gates, regions), state = self.prepared(memory), UpDownState(*state)
        if self._word_gates is None:
            h1, c1, _ = self.lstm1.step([word, state.h2], state.h1, state.c1, known=mean_gates)
        else:
            known = mean_gates + tf.gather(self._word_gates, ids)
            h1, c1, _ = self.lstm1.step([state.h2], state.h1, state.c1, known=known)
        att1, attention_details = self.attention(regions, Query(word, h1, c1, state.h1, state.h2, state.att1))
        h2, c2, language_details = self.lstm2.step([h1, att1], state.h2, state.c2)
        return h2, UpDownState(h1, c1, att1, h2, c2), attention_details | language_details

    def get_config(self) -> dict[str, Any]:
        cells = {"attention": self.attention, "language": self.lstm2}
        return super().get_config() | keras.saving.serialize_keras_object(cells)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "UpDownCell":
        cells = {
            name: keras.saving.deserialize_keras_object(config[name]) for name in ("attention", "language")
        }
        return cls(**config | cells)
