"""VRCDA's global context attention: a second pass that reads a draft of the whole caption."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from vrcda_tf.layers.attention import AdditiveAttention, Items
from vrcda_tf.layers.composite import Composite
from vrcda_tf.layers.lstm import Details, LSTMCell


class ContextState(NamedTuple):
    """Each [B, S, D], and zero at the start."""

    att2: tf.Tensor
    h3: tf.Tensor
    c3: tf.Tensor


@keras.saving.register_keras_serializable("vrcda")
class ContextCell(Composite):
    """att2_t = attend(C, [h2_t; att2_{t-1}]);   h3_t = LSTM3([h2_t; att2_t])        (7)"""

    def __init__(self, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width = width
        self.attend = AdditiveAttention(width, dtype=self.dtype_policy)
        self.lstm3 = LSTMCell(width, dtype=self.dtype_policy)

    def prepare(self, draft: tf.Tensor, mask: tf.Tensor) -> Items:
        """Projects the keys of C, the draft's word embeddings [B, T, D], once for all steps."""
        return self.attend.prepare(draft, mask)

    def call(
        self, draft: Items, h2: tf.Tensor, state: ContextState
    ) -> tuple[tf.Tensor, ContextState, Details]:
        state = ContextState(*state)
        att2, weights, _ = self.attend(self.prepared(draft), [h2, state.att2])
        h3, c3, _ = self.lstm3.step([h2, att2], state.h3, state.c3)
        return h3, ContextState(att2, h3, c3), {"draft_attention": weights}

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"width": self.width}
